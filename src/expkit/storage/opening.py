"""From the `storage` group to a Store. Config checks import this, so heavy imports wait for use.

`storage._target_` names a context manager `(storage, path, make, log_dir) -> Store`. If its module
has a function `check(storage, path, builtin)`, that runs with the other config checks.
"""

import importlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from expkit.config.storage import StorageConfig
from expkit.errors import InputError
from expkit.storage import places
from expkit.storage.places import cache_dir

if TYPE_CHECKING:
    from expkit.storage.store import Store

__all__ = ["Make", "cache_dir", "check_storage", "open_storage", "store_at"]

Make = Callable[["Store"], None]


def check_storage(storage: StorageConfig, path: str | None, builtin: bool) -> None:
    """Raises InputError for whatever can be seen to be wrong without the network."""
    places.endpoint(storage)
    if places.is_url(storage.cache_dir):
        raise InputError(f"storage.cache_dir={storage.cache_dir} must be a folder on this host.")
    if storage.direct_io and not hasattr(os, "O_DIRECT"):
        raise InputError("This system has no O_DIRECT; set storage.direct_io=false.")
    for location in filter(None, (path, storage.copy_from)):
        if places.protocol(places.plain(location)) not in ("file", "gs"):
            from expkit.storage.protocols import check_protocol

            check_protocol(location)
    module, _ = _target(storage)
    if hasattr(module, "check"):
        module.check(storage, path, builtin)


@contextmanager
def open_storage(
    storage: StorageConfig,
    path: str | None,
    *,
    make: Make | None = None,
    log_dir: Path | None = None,
    cold: bool = False,
) -> Iterator["Store"]:
    """The data set's Store. Whatever serves it ends with the block, or with this process.

    `make` writes a built-in set, if need be. `cold` gives a private, empty byte cache.
    """
    from expkit.storage.caching import cached

    check_storage(storage, path, make is not None)
    _, opener = _target(storage)
    with opener(storage, path, make, log_dir) as store, cached(store, storage, cold) as ready:
        yield ready


def store_at(url_or_path: str | Path, storage: StorageConfig) -> "Store":
    """An uncached Store of any folder, such as a run's."""
    from expkit.storage.store import Store

    return Store.at(str(url_or_path), storage)


def _target(storage: StorageConfig) -> tuple[Any, Any]:
    module_name, _, name = storage._target_.rpartition(".")
    try:
        module = importlib.import_module(module_name)
        return module, getattr(module, name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"storage._target_={storage._target_} cannot be loaded: {error}."
        ) from None
