"""`storage=local`: a folder on this host, or whatever a URL names."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from expkit.config.storage import StorageConfig
from expkit.errors import InputError
from expkit.storage import places
from expkit.storage.opening import Make, store_at

if TYPE_CHECKING:
    from expkit.storage.store import Store


def check(storage: StorageConfig, path: str | None, builtin: bool) -> None:
    if places.is_url(path):
        return
    folder = places.local_folder(storage, path, builtin)
    if os.path.isfile(folder):
        raise InputError(f"{folder} is a file; dataset.path must be the data set's folder.")
    if not (builtin or storage.copy_from or os.path.isdir(folder)):
        raise InputError(
            f"The data set's folder {folder} does not exist; "
            "check dataset.path and storage.local_dir."
        )


@contextmanager
def open_local(
    storage: StorageConfig, path: str | None, make: Make | None, log_dir: Path | None
) -> Iterator["Store"]:
    if path and places.is_url(path):
        store = store_at(path, storage)
    else:
        store = store_at(places.local_folder(storage, path, make is not None), storage)
        if storage.copy_from and not make:
            from expkit.storage.copying import copy_in

            copy_in(storage, path, store)
    if make:
        make(store)
    yield store
