"""Finds the pictures that lie, byte for byte, on both sides of a hold-out."""

import hashlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain

import numpy as np

from expkit.data.index import Index
from expkit.progress import progress
from expkit.storage.objects import Span
from expkit.storage.readahead import read_ahead
from expkit.storage.store import Store

SMALL = 16 << 10  # a request costs more than so many bytes do
GLANCE = 256  # bytes, but at most a GLANCE_SHARE of the sample
GLANCE_SHARE = 32
READ_GROUP = 64


def copies_across(store: Store, index: Index, held: np.ndarray) -> list[list[int]]:
    """Each set of equal samples, of which some are `held` and some are not.

    The storage decides only how much is read, and never what is found.
    """
    marks = index.lengths.astype(np.uint64)  # equal for samples that may still be equal
    ids = _on_both_sides(np.flatnonzero(index.lengths), marks, held)
    small = index.lengths[ids] <= SMALL
    if store.remote and not store.keeps(int(index.lengths[ids[small]].sum())):
        small[:] = False  # the first epoch would fetch them again
    # A scan left the shards in the cache. A scrap of a file would only split its later read.
    scanned = index.packed and store.keeps(int(index.objects.sizes.sum()))
    glancing = store if scanned else replace(store, cache=None)
    large = ids[~small]
    # The end first, since a mount fetches on from wherever a read begins. But it may be padding.
    for place in (1.0, 0.5):
        lengths = index.lengths[large]
        counts = np.clip(lengths // GLANCE_SHARE, 1, GLANCE)
        starts = ((lengths - counts) * place).astype(np.int64)
        marks[large] ^= _digests(glancing, index, large, starts, counts)
        large = _on_both_sides(large, marks, held)
    ids = np.union1d(ids[small], large)
    marks[ids] = _digests(store, index, ids, np.zeros_like(ids), index.lengths[ids])
    found: dict[int, list[int]] = {}
    for i in _on_both_sides(ids, marks, held).tolist():
        found.setdefault(int(marks[i]), []).append(i)
    return list(found.values())


def _on_both_sides(ids: np.ndarray, marks: np.ndarray, held: np.ndarray) -> np.ndarray:
    marks, held = marks[ids], held[ids]
    return ids[np.isin(marks, np.intersect1d(marks[held], marks[~held]))]


def _digests(
    store: Store, index: Index, ids: np.ndarray, starts: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """A hash of a range of each sample, and of where that range begins."""
    firsts = index.offsets[ids] + starts
    table = np.stack([index.object_ids[ids], firsts, firsts + counts], axis=1)

    def groups() -> Iterator[list[Span]]:
        for at in range(0, len(table), READ_GROUP):
            rows = table[at : at + READ_GROUP].tolist()
            entries = {i: index.objects[i] for i in {row[0] for row in rows}}
            yield [Span(entries[i], start, stop) for i, start, stop in rows]

    digests = bytearray()
    with (
        progress("Looking for copies of held-out pictures", len(ids)) as advance,
        closing(read_ahead(store, groups(), depth=None)) as fetched,
    ):
        for start, data in zip(starts, chain.from_iterable(fetched), strict=True):
            digests += hashlib.sha256(b"%d %b" % (start, data)).digest()[:8]
            advance(1)
    return np.frombuffer(digests, np.uint64)
