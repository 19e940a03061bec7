"""gcsfs, for credentials and uploads. A loopback endpoint must never reach Google."""

import logging
import os
from typing import Any

from expkit.errors import InputError
from expkit.storage.places import is_loopback
from expkit.storage.retries import Transient

LOG_IN = (
    "Run `gcloud auth application-default login`, or set storage.anonymous=true "
    "for a public bucket."
)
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

    logging.getLogger("gcsfs").setLevel(logging.CRITICAL)  # it logs a traceback, then raises
    return GCSFileSystem(
        token="anon" if anonymous else None, endpoint_url=endpoint, skip_instance_cache=True
    )


def headers(gcsfs: Any) -> dict[str, str]:
    """What authorises a request, refreshed if it is about to expire."""
    found: dict[str, str] = {}
    try:
        gcsfs.credentials.apply(found)
    except Exception as error:
        if refresh_may_pass(error):
            raise Transient(f"cannot refresh the credentials ({error})") from None
        raise InputError(f"Google's credentials do not work: {error}. {LOG_IN}") from None
    return found


def refresh_may_pass(error: BaseException | None) -> bool:
    """google-auth, and then gcsfs, report a silent metadata server as invalid credentials."""
    from google.auth.exceptions import TransportError

    if error is None:
        return False
    passing = isinstance(error, TransportError) or getattr(error, "retryable", False)
    return passing or refresh_may_pass(error.__cause__)


def may_pass(error: Exception) -> bool:
    """Whether a failure of gcsfs's is worth another try."""
    from gcsfs.retry import is_retriable

    if getattr(error, "code", None) == 401:
        return refresh_may_pass(error)
    return isinstance(error, TimeoutError) or is_retriable(error)
