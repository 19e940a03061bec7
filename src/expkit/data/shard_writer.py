"""`expkit shard`: samples, shuffled into WebDataset tars with their pixels unchanged."""

import re
import shutil
import tarfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import IO

import numpy as np

from expkit import resources
from expkit.config.dataset import DatasetConfig
from expkit.data.index import UNLABELLED, Index
from expkit.data.indexing import SPLITS, Indexed
from expkit.data.indexing.manifest import Claim
from expkit.data.indexing.names import expand, has_wildcard, is_picture, matching
from expkit.data.indexing.tar import BLOCK
from expkit.data.pictures.markers import JPEGTRAN, wants_markers, with_markers
from expkit.errors import InputError, count
from expkit.progress import progress
from expkit.storage.readahead import read_ahead
from expkit.storage.store import Store
from expkit.strings import hashes

MAX_SAMPLES = 10_240
MAX_BYTES = 300_000_000
READ_GROUP = 64  # samples that are fetched, and marked, together

Plan = dict[str, np.ndarray]  # each shard's name, and its samples

_MAGIC = {
    b"\x89PNG": "png",
    b"RIFF": "webp",
    b"BM": "bmp",
    b"II": "tiff",
    b"MM": "tiff",
    b"GIF8": "gif",
    b"P": "ppm",
}


@dataclass(frozen=True)
class Written:
    samples: int
    shards: list[str]
    nbytes: int


@dataclass(frozen=True)
class Summary:
    url: str
    splits: dict[str, Written]
    notes: list[str]

    def __str__(self) -> str:
        lines = [
            f"{split}: {one.samples:,} samples in {count(len(one.shards), 'shard')}, "
            f"{one.nbytes / 1e6:,.1f} MB, from {one.shards[0]}"
            for split, one in self.splits.items()
        ]
        return "\n".join([f"Wrote shards in {self.url}", *lines, *self.notes])


def write_shards(
    store: Store,
    dataset: DatasetConfig,
    indexed: Indexed,
    *,
    seed: int,
    max_samples: int = MAX_SAMPLES,
    max_bytes: int = MAX_BYTES,
) -> Summary:
    """Replaces what an earlier call wrote for these patterns, and never any other shard."""
    patterns = {s: pattern for s in SPLITS if (pattern := getattr(dataset, f"{s}_shards"))}
    if "val" in indexed.splits and "val" not in patterns:
        raise InputError("The validation samples need a place; set dataset.val_shards.")
    notes = [
        f"{split} was not packed; set dataset.{split}_shards to include it."
        for split in indexed.splits
        if split not in patterns
    ]
    plans = {
        split: _plan(split, index, patterns[split], seed, max_samples, max_bytes)
        for split, index in indexed.splits.items()
        if split in patterns
    }
    _refuse_overlap(plans, patterns)
    classes = next(iter(indexed.splits.values())).classes
    claim = Claim(store, patterns, plans, classes)
    claim.begin()
    sizes: dict[str, int] = {}
    marker = _Marker()
    for split, plan in plans.items():
        with progress(f"Packing {split}", len(indexed.splits[split])) as advance:
            sizes |= _pack(store, indexed.splits[split], plan, marker, advance)
    claim.finish(sizes)
    if marker.missed:
        notes.append(
            f"{JPEGTRAN} is not installed, so {marker.missed:,} JPEGs were copied without restart "
            "markers, and training will take about 1.4 times as long to decode them. Install "
            "libjpeg-turbo-progs (apt) or libjpeg-turbo (conda), and run this again."
        )
    written = {
        split: Written(len(indexed.splits[split]), list(plan), sum(sizes[name] for name in plan))
        for split, plan in plans.items()
    }
    return Summary(store.url, written, notes)


def _plan(
    split: str, index: Index, pattern: str, seed: int, max_samples: int, max_bytes: int
) -> Plan:
    order = np.random.default_rng([seed % 2**64, SPLITS.index(split)]).permutation(len(index))
    names = expand(pattern)
    if len(names) == 1 and re.fullmatch(r"[^*?\[]*\*[^*?\[/]*", names[0]):
        nbytes = int(index.lengths.sum()) + 4 * BLOCK * len(index)
        wanted = min(max(-(-len(index) // max_samples), -(-nbytes // max_bytes)), len(index))
        names = [names[0].replace("*", f"{number:06d}") for number in range(wanted)]
    if any(has_wildcard(name) or not name.endswith(".tar") for name in names):
        raise InputError(
            f"Shards can't be named after dataset.{split}_shards={pattern}. Use one * or braces, "
            f"and end in .tar, as in shards/{split}-*.tar."
        )
    if len(names) > len(index):
        raise InputError(
            f"dataset.{split}_shards={pattern} names {len(names):,} shards for {len(index):,} "
            "samples. Name fewer, or use *."
        )
    return dict(zip(names, np.array_split(order, len(names)), strict=True))


def _refuse_overlap(plans: dict[str, Plan], patterns: dict[str, str]) -> None:
    for split, plan in plans.items():
        for other, pattern in patterns.items():
            if other != split and (both := matching(pattern, list(plan))):
                raise InputError(
                    f"dataset.{other}_shards={pattern} would also match {both[0]}, a shard of "
                    f"{split}. Give each split a pattern of its own."
                )


class _Marker:
    def __init__(self) -> None:
        self._able = bool(shutil.which(JPEGTRAN))
        self.missed = 0

    def __call__(self, groups: Iterator[list[bytes]]) -> Iterator[bytes]:
        with ThreadPoolExecutor(2 * resources.usable_cores()) as pool:
            for group in groups:
                wanting = [i for i, picture in enumerate(group) if wants_markers(picture)]
                self.missed += 0 if self._able else len(wanting)
                marked = {i: pool.submit(with_markers, group[i]) for i in wanting if self._able}
                yield from (marked[i].result() if i in marked else it for i, it in enumerate(group))


def _pack(
    store: Store, index: Index, plan: Plan, marker: _Marker, advance: Callable[[int], None]
) -> dict[str, int]:
    order = np.concatenate(list(plan.values()))
    groups = (
        [index.span(i) for i in order[first : first + READ_GROUP]]
        for first in range(0, len(order), READ_GROUP)
    )
    key_of = _keys(index)
    sizes = {}
    with closing(read_ahead(store, groups, depth=None)) as fetched:
        pictures = marker(fetched)
        for name, ids in plan.items():
            with store.open_write(name) as out:
                size = 0
                for i, picture in zip(ids.tolist(), islice(pictures, len(ids)), strict=True):
                    key = key_of(i)
                    size += _add(out, f"{key}.{_extension(picture)}", picture)
                    if (label := index.labels[i]) != UNLABELLED:
                        size += _add(out, f"{key}.cls", b"%d" % label)
                    advance(1)
                out.write(bytes(2 * BLOCK))
            sizes[name] = size + 2 * BLOCK
    return sizes


def _keys(index: Index) -> Callable[[int], str]:
    """Keys that are distinct and have no dots, since WebDataset takes a dot for a key's end."""

    def plain(key: str) -> str:
        stem = key.rpartition(".")[0] if is_picture(key) else key
        return stem.split("://")[-1].replace(".", "_").lstrip("/_") or "0"

    _, groups, counts = np.unique(
        hashes(map(plain, index.keys)), return_inverse=True, return_counts=True
    )
    repeated = counts[groups] > 1
    return lambda i: plain(index.keys[i]) + (f"~{i}" if repeated[i] else "")


def _extension(picture: bytes | memoryview) -> str:
    head = bytes(picture[:4])
    return next((name for magic, name in _MAGIC.items() if head.startswith(magic)), "jpg")


def _add(out: IO[bytes], name: str, data: bytes | memoryview) -> int:
    member = tarfile.TarInfo(name)
    member.size = len(data)
    header = member.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")
    record = b"".join([header, data, bytes(-len(data) % BLOCK)])
    out.write(record)
    return len(record)
