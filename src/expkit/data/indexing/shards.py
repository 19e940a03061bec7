"""Tars: WebDataset shards, or archives of class folders."""

import posixpath
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np

from expkit.data.index import Index
from expkit.data.indexing.folders import by_folder
from expkit.data.indexing.keeping import Source, fingerprint
from expkit.data.indexing.labels import encode
from expkit.data.indexing.manifest import NAME, recorded_classes
from expkit.data.indexing.members import Grouper
from expkit.data.indexing.names import examples
from expkit.data.indexing.reading import Hopper, Reader, Streamer, is_compressed, unpacked
from expkit.data.indexing.skimming import Skimmer
from expkit.data.indexing.tar import BLOCK, BadTar, members
from expkit.errors import InputError
from expkit.progress import progress
from expkit.storage.objects import Entry, Listing
from expkit.storage.store import Store
from expkit.strings import Strings

STREAMS = 4  # shards at once: each holds about 80 MB in memory
HOPS = 64  # each waits for one small reply


def shard_source(
    store: Store, pattern: str, shards: list[Entry], cache: Path, *, labelled: bool = True
) -> Source:
    classes = recorded_classes(store, pattern, shards) if labelled else None

    def build() -> Index:
        index = _Scan(store, shards, cache).run(pattern)
        if not labelled:
            return index.unlabelled()
        if classes is not None:
            return _with_names(index, classes)
        return index if index.classes else _by_inner_folder(index)

    return Source(pattern, fingerprint("shards", shards, labelled, classes), build)


class _Stopped(Exception):
    pass


class _Scan:
    def __init__(self, store: Store, shards: list[Entry], cache: Path) -> None:
        self.store, self.shards, self.cache = store, shards, cache
        self.total = sum(shard.size for shard in shards)
        # What is streamed stays in the cache for training. The rest would be fetched twice.
        sizes = accumulate(shard.size for shard in shards)
        self.streamed = sum(map(store.keeps, sizes)) if store.remote else 0
        self.stopped = threading.Event()
        self.others: dict[str, str] = {}
        self.orphans: list[str] = []

    def run(self, pattern: str) -> Index:
        with (
            progress(f"Indexing {pattern}", self.total) as self.report,
            ThreadPoolExecutor(STREAMS) as streams,
            ThreadPoolExecutor(HOPS if self.store.remote else STREAMS) as hops,
        ):
            try:
                first, rest = self.shards[: self.streamed], self.shards[self.streamed :]
                scans = (
                    streams.map(partial(self._shard, Streamer), first),
                    hops.map(partial(self._shard, Hopper if self.store.remote else Skimmer), rest),
                )
                parts = [part for scan in scans for part in scan]
            finally:
                self.stopped.set()
        index = Index.join(parts)
        if not len(index):
            seen = f", only members such as {min(self.others.values())}" if self.others else ""
            raise InputError(
                f"{self.store.url_of(pattern)} has no pictures{seen}. A sample is a member such as "
                "0001.jpg or 0001.png, with its label in 0001.cls or 0001.json."
            )
        notes = []
        if empty := [s.name for s, part in zip(self.shards, parts, strict=True) if not len(part)]:
            notes.append(f"{len(empty):,} shards have no pictures: {examples(empty)}.")
        if self.orphans:
            notes.append(
                f"Left out {len(self.orphans):,} labels without a picture, such as "
                f"{min(self.orphans)}."
            )
        return replace(index, notes=tuple(notes))

    def _advance(self, amount: int) -> None:
        if self.stopped.is_set():  # another shard failed, or the user pressed Ctrl-C
            raise _Stopped
        self.report(amount)

    def _shard(self, kind: type[Reader], shard: Entry) -> Index:
        try:
            with closing(kind(self.store, shard, self._advance)) as reader:
                head = reader.read(0, BLOCK)
                if head.startswith(b"PK\x03\x04"):
                    raise InputError(f"{self.store.url_of(shard.name)} is a zip. Unpack it first.")
                if not is_compressed(head):
                    return self._samples(shard, shard, reader)
                copy = unpacked(self.store, shard, self.cache, reader)
            return self._samples(shard, copy, Skimmer(self.store, copy, lambda _: self._advance(0)))
        except BadTar as error:
            raise InputError(
                f"{self.store.url_of(shard.name)} {error}. Copy or write it again, or leave it out."
            ) from None

    def _samples(self, shard: Entry, plain: Entry, reader: Reader) -> Index:
        grouper = Grouper(reader.read)
        samples = grouper.samples(members(reader.read, plain.size))
        if grouper.other:
            self.others[shard.name] = grouper.other
        self.orphans.extend(f"{key} in {shard.name}" for key in grouper.orphans)
        keys, offsets, sizes, labels = zip(*samples, strict=True) if samples else [()] * 4
        return Index(
            Strings.of(keys),
            Listing.of([plain]),
            np.zeros(len(samples), np.int32),
            np.array(offsets, np.int64),
            np.array(sizes, np.int64),
            *encode(labels),
            packed=True,
            local=plain != shard,
        )


def _with_names(index: Index, classes: list[str]) -> Index:
    places = {str(place): place for place in range(len(classes))}
    if unknown := [label for label in index.classes if label not in places]:
        raise InputError(
            f"Some shards beside {index.objects.names[0]} have labels ({examples(unknown)}) that "
            f"their {NAME} doesn't name. Keep shards from elsewhere in a folder of their own."
        )
    labels = index.labels_as([places[label] for label in index.classes])
    return replace(index, labels=labels, classes=classes)


def _by_inner_folder(index: Index) -> Index:
    """With no label members, the first level of folders at which the samples part is the class."""
    shared = posixpath.commonprefix([min(index.keys), max(index.keys)])
    labelled = by_folder(index, shared[: shared.rfind("/") + 1])
    if len(labelled.classes) < 2:
        return index
    pairs = np.unique(labelled.object_ids.astype(np.int64) << 32 | labelled.labels)
    if len(pairs) == len(labelled.classes) == len(index.objects):
        return index  # a folder to each shard: these are parts of the data, not classes
    return labelled
