"""Many strings in two arrays, so that processes share them and a million cost no objects."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Strings:
    text: np.ndarray  # uint8: all strings, joined
    bounds: np.ndarray  # int64: string i is text[bounds[i]:bounds[i + 1]]

    @classmethod
    def of(cls, strings: Iterable[str]) -> "Strings":
        # File names need not be valid UTF-8; surrogateescape keeps their bytes.
        encoded = [string.encode(errors="surrogateescape") for string in strings]
        bounds = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        return cls(np.frombuffer(b"".join(encoded), np.uint8), bounds)

    @classmethod
    def join(cls, parts: Sequence["Strings"]) -> "Strings":
        lengths = np.concatenate([[0], *(np.diff(part.bounds) for part in parts)])
        text = np.concatenate([np.empty(0, np.uint8), *(part.text for part in parts)])
        return cls(text, np.cumsum(lengths, dtype=np.int64))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, i: int) -> str:
        encoded = self.text[self.bounds[i] : self.bounds[i + 1]].tobytes()
        return encoded.decode(errors="surrogateescape")

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))
