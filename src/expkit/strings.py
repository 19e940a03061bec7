"""Many strings in two arrays, so that processes share them and a million cost no objects."""

import hashlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

_BATCH = 16_384  # strings handled at a time, which bounds the temporary memory
_ERRORS = "surrogateescape"  # file names need not be valid UTF-8; this keeps their bytes


@dataclass(frozen=True, eq=False)
class Strings:
    text: np.ndarray  # uint8: all strings, joined
    bounds: np.ndarray  # int64: string i is text[bounds[i]:bounds[i + 1]]

    @classmethod
    def of(cls, strings: Iterable[str]) -> "Strings":
        text, bounds = bytearray(), array("q", [0])
        for string in strings:
            text += string.encode(errors=_ERRORS)
            bounds.append(len(text))
        return cls(np.frombuffer(text, np.uint8), np.frombuffer(bounds, np.int64))

    @classmethod
    def join(cls, parts: Sequence["Strings"]) -> "Strings":
        lengths = np.concatenate([[0], *(np.diff(part.bounds) for part in parts)])
        text = np.concatenate([np.empty(0, np.uint8), *(part.text for part in parts)])
        return cls(text, np.cumsum(lengths, dtype=np.int64))

    def take(self, ids: np.ndarray) -> "Strings":
        starts = self.bounds[:-1][ids]
        lengths = self.bounds[1:][ids] - starts
        bounds = np.concatenate([[0], np.cumsum(lengths)])
        text = np.empty(bounds[-1], np.uint8)
        for first in range(0, len(starts), _BATCH):
            last = min(first + _BATCH, len(starts))
            shifts = np.repeat(starts[first:last] - bounds[first:last], lengths[first:last])
            begin, end = bounds[first], bounds[last]
            text[begin:end] = self.text[np.arange(begin, end) + shifts]
        return Strings(text, bounds)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, i: int) -> str:
        return self.text[self.bounds[i] : self.bounds[i + 1]].tobytes().decode(errors=_ERRORS)

    def __iter__(self) -> Iterator[str]:
        for first in range(0, len(self), _BATCH):
            bounds = self.bounds[first : first + _BATCH + 1]
            text = self.text[bounds[0] : bounds[-1]].tobytes()
            for start, stop in pairwise((bounds - bounds[0]).tolist()):
                yield text[start:stop].decode(errors=_ERRORS)


def hashes(strings: Iterable[str]) -> np.ndarray:
    """A uint64 for each string. Hold-outs depend on these values, so they must never change."""
    digests = bytearray()
    for string in strings:
        digests += hashlib.blake2b(string.encode(errors=_ERRORS), digest_size=8).digest()
    return np.frombuffer(digests, "<u8")
