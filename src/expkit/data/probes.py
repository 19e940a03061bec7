"""What a few samples of a user's Dataset looked like, so that a resume can tell if it has changed.

A wrong refusal would cost a whole run, so only what is known to be repeatable is compared.
"""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from expkit import seeds
from expkit.data.index import Index
from expkit.data.kept_index import ORIGIN
from expkit.formats import load_record

FORMAT = 1
COUNT = 24  # samples, each read under two seeds
_ENOUGH = COUNT // 4  # fewer may differ by chance: a rare unseeded draw, a number on a threshold
_TOLERANCE = 1e-3  # of an array's length as a vector; far above rounding
_MOST_NUMBERS = 1 << 16

Leaf = np.ndarray | str | bytes | int


@dataclass
class Mark:
    """Of one field of one sample."""

    exact: int  # a checksum of an array's shape, or of a whole number or a text
    blend: float = 0.0  # an array's numbers, weighted and summed
    length: float = 0.0

    @classmethod
    def of(cls, leaf: Leaf) -> "Mark":
        if isinstance(leaf, str):
            leaf = leaf.rpartition("/")[2]  # a path changes when the data is moved
        if not isinstance(leaf, np.ndarray):
            return cls(zlib.crc32(ascii(leaf).encode()))
        some = leaf.reshape(-1)[:: leaf.size // _MOST_NUMBERS + 1].real.astype(np.float64)
        some[~np.isfinite(some)] = 0
        weights = seeds.scramble(np.arange(len(some)), 1) / 2.0**63 - 1
        shape = zlib.crc32(repr(leaf.shape).encode())
        return cls(shape, float((some * weights).sum()), math.sqrt((some * some).sum()))

    def differs(self, other: "Mark", numbers: bool = True) -> bool:
        apart = abs(self.blend - other.blend) > _TOLERANCE * max(self.length, other.length)
        return self.exact != other.exact or (numbers and apart)


@dataclass
class Probes:
    length: int
    samples: list[dict[str, Mark]]  # by field; a sample that could not be read has none
    random: list[str]  # the fields that another seed changes
    hashing: int  # the hash of a fixed string: it decides the order of sets
    platform: dict[str, str]  # the CPU, and the version of each library

    @classmethod
    def of(cls, index: Index) -> "Probes | None":
        text = index.assets.get(ORIGIN)
        return load_record(cls, text, "The record of your Dataset", FORMAT) if text else None

    def changed(self, now: Sequence["Probes"]) -> int:
        """How many samples differ in a field on which all of `now` agree; 0 if too few to tell."""
        first = now[0]
        if first.hashing != self.hashing:
            return 0
        fields = {name for sample in self.samples for name in sample}
        for other in now[1:]:
            fields -= set().union(*first._differences(other))
        # Elsewhere, arithmetic and random draws may give other numbers from the same data.
        same = all(first.platform.get(name, it) == it for name, it in self.platform.items())
        if not same:
            fields -= {*self.random, *first.random}
        count = sum(bool(fields & names) for names in self._differences(first, numbers=same))
        return count if count >= _ENOUGH else 0

    def _differences(self, other: "Probes", numbers: bool = True) -> list[set[str]]:
        return [
            {name for name in ours.keys() & theirs if ours[name].differs(theirs[name], numbers)}
            for ours, theirs in zip(self.samples, other.samples, strict=True)
        ]
