"""Gets a job's data ready before its ranks start: the storage opened, the samples indexed."""

import contextlib
import os
import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from expkit.config.schema import Config
from expkit.data import kept_index
from expkit.data.index import Index
from expkit.data.indexers import index_splits
from expkit.errors import InputError
from expkit.runs.folder import RunFolder
from expkit.storage.caching import cached
from expkit.storage.opening import cache_dir, open_storage
from expkit.storage.store import Store


@dataclass
class Staged:
    store: Store
    indexes: dict[str, Path]
    notes: list[str]
    caches: dict[str, str]


def open_dataset(
    config: Config, log_dir: Path | None = None, cold: bool = False
) -> contextlib.AbstractContextManager[Store]:
    dataset, make = config.dataset, None
    if dataset.maker:
        maker = pkgutil.resolve_name(dataset.maker)
        make = partial(maker, dataset=dataset, cache=cache_dir(config.storage))
    return open_storage(config.storage, dataset.path, make=make, log_dir=log_dir, cold=cold)


@contextlib.contextmanager
def staged(
    config: Config,
    run: RunFolder,
    scratch: Path,
    cold: bool,
    leads: bool = False,
    follows: bool = False,
) -> Iterator[Staged]:
    """With `cold`, the job starts with nothing in the host's byte cache or page cache.

    The host that `leads` leaves its index in the run's folder, for each host that `follows`.
    """
    with contextlib.ExitStack() as stack:
        logs = stack.enter_context(run.local_logs(scratch))
        store = stack.enter_context(open_dataset(config, logs, cold))
        notes = []
        reopen = _adopt if follows else kept_index.reopen
        if (indexes := reopen(run, store, config, scratch)) is None:
            indexed = index_splits(store, config)
            indexes, notes = indexed.folders, indexed.notes
            if leads or (config.trainer.enable_checkpointing and not config.run.probe):
                kept_index.keep(run, store, indexes)
        if cold:  # afresh, since only the job that had to scan the shards would have them
            store = stack.enter_context(cached(store, config.storage, cold=True))
            _evict_pages(store, indexes)
        kept = "off" if not store.cache else "cold" if cold else "shared"
        caches = {"bytes": kept if store.remote else "unused", "page": "as found"}
        if cold and not store.remote:
            caches["page"] = "cold"
        yield Staged(store, indexes, notes, caches)


def _adopt(run: RunFolder, store: Store, config: Config, scratch: Path) -> dict[str, Path]:
    """Host 0's indexes, pointed at this host's copy of the data."""
    try:
        return kept_index.pointed_at(run, store, config, scratch, same_objects=False)
    except kept_index.DataChanged as error:
        raise InputError(
            f"{store.url} holds other data than host 0's copy: {error.first} is missing or has "
            "another size."
        ) from None


def _evict_pages(store: Store, indexes: dict[str, Path]) -> None:
    if store.remote:
        return
    for folder in indexes.values():
        for name in Index.open(folder).objects.names:
            with contextlib.suppress(OSError), open(store.url_of(name), "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
