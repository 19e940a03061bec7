"""A run's own copy of its index, so that it continues on the samples that it began with."""

import posixpath
import socket
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from expkit import targets
from expkit.config.schema import Config
from expkit.data.index import ASSET, Index
from expkit.data.indexers import index_splits
from expkit.data.indexing.keeping import fetch_index
from expkit.errors import InputError
from expkit.formats import dump_record
from expkit.runs import checkpoints
from expkit.runs.folder import RunFolder
from expkit.storage.converted import hold
from expkit.storage.objects import Listing
from expkit.storage.places import cache_dir
from expkit.storage.store import Store, is_absolute
from expkit.strings import hashes

FORMAT = 1
FOLDER = "index"
SOURCE = f"{FOLDER}/source.json"
ORIGIN = "origin"  # an asset in which an indexer notes what it will need for a resume
_FEW = 64  # objects that are quicker to ask for by name than to list


@dataclass
class Source:
    place: str  # a hash of where the data was
    splits: list[str]


class DataChanged(InputError):
    def __init__(self, first: str, count: int) -> None:
        others = f", and {count - 1} more objects" * (count > 1)
        super().__init__(
            f"The data has changed since this run began: {first} was replaced or removed{others}. "
            "Put it back to continue, or start a new run with model.init_from set to this one."
        )
        self.first, self._count = first, count

    def __reduce__(self) -> tuple[type, tuple[str, int]]:
        return DataChanged, (self.first, self._count)


def keep(run: RunFolder, store: Store, indexes: dict[str, Path]) -> None:
    run.store.delete(FOLDER)
    for split, folder in indexes.items():
        for path in folder.iterdir():
            run.store.put(f"{FOLDER}/{split}/{path.name}", path)
    run.store.write(SOURCE, dump_record(Source(_place(store), list(indexes)), FORMAT))


def source_of(run: RunFolder) -> Source | None:
    return run.read_record(Source, SOURCE, FORMAT)


def reopen(run: RunFolder, store: Store, config: Config, scratch: Path) -> dict[str, Path] | None:
    """The kept indexes, pointed at the objects in `store`; None if the run starts afresh."""
    if not checkpoints.latest(run) or not (source := source_of(run)):
        return None
    # A copy elsewhere has other versions, and so has a built-in set that was made again.
    same_objects = source.place == _place(store) and not config.dataset.maker
    return pointed_at(run, store, config, scratch, same_objects=same_objects)


def pointed_at(
    run: RunFolder, store: Store, config: Config, scratch: Path, *, same_objects: bool
) -> dict[str, Path]:
    """Raises DataChanged unless `store` has every object, in its size or even in its version."""
    folders, source = {}, source_of(run)
    assert source
    kept = {split: fetch(run, split, scratch / "kept" / split) for split in source.splits}
    again = cache(partial(_indexed_again, store, config, kept))

    def pointed(index: Index, split: str) -> Index:
        if not index.local:
            try:
                return replace(index, objects=_present(index.objects, store, same_objects))
            except DataChanged:
                if index.windows is None:  # published tokens can be made again here
                    raise
        # A converted copy lives in one host's cache, which may have gone.
        if (fresh := again().get(split)) is not None and index.same_samples(fresh):
            return fresh
        hold(cache_dir(config.storage).absolute(), index.objects.names)
        exact = same_objects and not index.local
        return replace(index, objects=_present(index.objects, store, exact))

    for split, index in kept.items():
        folders[split] = scratch / "index" / split
        pointed(index, split).save(folders[split])
    return folders


def trained_on(run: RunFolder, store: Store, scratch: Path) -> bool:
    """Whether `store` holds the run's training files, judging by a few of them."""
    if not source_of(run):
        return False
    files = fetch(run, "train", scratch / "kept").objects
    some = map(files.__getitem__, range(0, len(files), len(files) // _FEW + 1))
    inside = (it for it in some if not is_absolute(it.name))
    return any((found := store.stat(it.name)) and found.size == it.size for it in inside)


def fetch(run: RunFolder, split: str, into: Path) -> Index:
    return fetch_index(run.store, f"{FOLDER}/{split}", into)


def assets(run: RunFolder) -> dict[str, bytes]:
    """What the run's training index carries, such as its tokenizer."""
    names = {name for name in run.names(f"{FOLDER}/train") if name.startswith(ASSET)}
    names.discard(ASSET + ORIGIN)
    return {it.removeprefix(ASSET): run.store.get(f"{FOLDER}/train/{it}") or b"" for it in names}


def _place(store: Store) -> str:
    place = store.identity if store.remote else f"{socket.gethostname()}:{store.identity}"
    return f"{hashes([place])[0]:016x}"


def _present(kept: Listing, store: Store, same_objects: bool) -> Listing:
    if len(kept) <= _FEW:
        found = Listing.of(filter(None, map(store.stat, kept.names)))
    else:
        tops = {posixpath.dirname(name) for name in kept.names}
        if len({top.startswith("/") for top in tops}) == 1 and posixpath.commonpath(tops):
            tops = {posixpath.commonprefix([f"{top}/" for top in tops]).rpartition("/")[0]}
        found = Listing.join([store.list(top) for top in sorted(tops)])
    wanted, there = hashes(kept.names), hashes(found.names)
    order = np.argsort(there)
    lost = ~np.isin(wanted, there)
    if not lost.any():
        places = order[np.searchsorted(there, wanted, sorter=order)]
        sizes, versions = found.sizes[places], found.versions[places]
        lost = (sizes != kept.sizes) | (same_objects & (versions != kept.versions))
    if lost.any():
        raise DataChanged(store.url_of(kept.names[int(lost.argmax())]), int(lost.sum()))
    return replace(kept, versions=versions)


def _indexed_again(store: Store, config: Config, kept: dict[str, Index]) -> dict[str, Index]:
    """An indexer may have a function `again`, to go by the ORIGIN of the kept indexes."""
    indexer = targets.locate(config.dataset.indexer, "dataset.indexer")
    if hasattr(indexer, "again"):
        return indexer.again(store, config, kept)
    return index_splits(store, config).splits
