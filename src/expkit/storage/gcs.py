"""`storage=gcs`: a bucket, or a local folder behind the embedded emulator."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from expkit.config.storage import StorageConfig
from expkit.errors import ExpkitError
from expkit.storage import local, places
from expkit.storage.opening import Make, store_at
from expkit.storage.process import companion

if TYPE_CHECKING:
    from expkit.storage.store import Store

EMULATED_BUCKET = "emulated"


def check(storage: StorageConfig, path: str | None, builtin: bool) -> None:
    if places.bucket_folder(storage, path, builtin) is None:
        local.check(storage, path, builtin)


@contextmanager
def open_gcs(
    storage: StorageConfig, path: str | None, make: Make | None, log_dir: Path | None
) -> Iterator["Store"]:
    url = places.bucket_folder(storage, path, make is not None)
    with local.open_local(storage, url or path, make, log_dir) as store:
        if url:
            yield store
            return
        pace = {"latency_ms": storage.latency_ms, "stream_mb_s": storage.stream_mb_s}
        arguments = store.url, EMULATED_BUCKET, *map(str, pace.values())
        with companion("expkit.storage.emulator", *arguments) as port:
            if not port:
                raise ExpkitError("The GCS emulator did not start; its error is above.")
            endpoint = f"http://127.0.0.1:{port}"
            yield replace(
                store_at(f"gs://{EMULATED_BUCKET}", replace(storage, endpoint=endpoint)),
                identity=f"emulated {store.identity}",
                storage=storage,
                details={"emulator": {"folder": store.url, "endpoint": endpoint, **pace}},
                behind=store,
            )
