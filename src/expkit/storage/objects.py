"""What a store holds: objects, each in one version, and spans of their bytes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from expkit.strings import Strings


class Entry(NamedTuple):
    name: str  # relative to the store's folder, unless it is an absolute path or a URL
    size: int
    version: int  # changes when the object is replaced: a generation, or a modification time


class Span(NamedTuple):
    entry: Entry
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class Listing:
    """Entries as arrays."""

    names: Strings
    sizes: np.ndarray  # int64
    versions: np.ndarray  # int64

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "Listing":
        entries = list(entries)
        return cls(
            Strings.of(entry.name for entry in entries),
            np.array([entry.size for entry in entries], np.int64),
            np.array([entry.version for entry in entries], np.int64),
        )

    @classmethod
    def join(cls, parts: Sequence["Listing"]) -> "Listing":
        parts = parts or [cls.of([])]
        return cls(
            Strings.join([part.names for part in parts]),
            np.concatenate([part.sizes for part in parts]),
            np.concatenate([part.versions for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, i: int) -> Entry:
        return Entry(self.names[i], int(self.sizes[i]), int(self.versions[i]))

    def __iter__(self) -> Iterator[Entry]:
        return map(self.__getitem__, range(len(self)))
