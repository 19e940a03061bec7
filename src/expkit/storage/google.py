"""gcsfs, for credentials and uploads. A loopback endpoint must never reach Google."""

import os
from typing import Any

from expkit.storage.places import is_loopback

NO_METADATA = {
    "NO_GCE_CHECK": "true",
    "GCSFS_NO_TELEMETRY": "1",
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
}
_OURS = "EXPKIT_NO_METADATA"  # which of those we set, so that we or a child can take them back


def prepare_environment(endpoint: str) -> None:
    ours = os.environ.pop(_OURS, "").split()
    if is_loopback(endpoint):
        ours += [name for name in NO_METADATA if name not in os.environ]
        os.environ.update(NO_METADATA, **{_OURS: " ".join(ours)})
    else:
        for name in ours:  # on a cloud VM, credentials come from the metadata server
            os.environ.pop(name, None)


def filesystem(endpoint: str, anonymous: bool) -> Any:
    prepare_environment(endpoint)
    from gcsfs.core import GCSFileSystem  # the plain class has no gRPC control client

    return GCSFileSystem(
        token="anon" if anonymous else None, endpoint_url=endpoint, skip_instance_cache=True
    )
