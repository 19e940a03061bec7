"""Equal windows over a few token files. A window's address is worked out, and never stored."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from expkit.data.token_blocks import BLOCK, HELD, opened, reach
from expkit.strings import Strings


@dataclass(frozen=True)
class Windows:
    """A window has one token more than `length`: its last target, with which the next begins."""

    length: int
    width: int  # bytes in a token
    names: list[str]  # for each token file, like the next three: the first text that it holds
    checksums: list[int]
    starts: list[int]  # in tokens: the stretch that is used
    stops: list[int]

    @cached_property
    def _firsts(self) -> np.ndarray:
        """Each file's first window, and then the count of all."""
        tokens = np.subtract(self.stops, self.starts, dtype=np.int64)
        return np.concatenate([[0], np.cumsum(np.maximum(tokens - 1, 0) // self.length)])

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.array(self.starts, np.int64)

    @property
    def tokens(self) -> int:
        return sum(self.stops) - sum(self.starts)

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def files(self, ids: Any) -> Any:
        return np.searchsorted(self._firsts, ids, side="right") - 1

    def places(self, ids: Any) -> Any:
        """Each window's first token in its file."""
        files = self.files(ids)
        return self._starts[files] + (ids - self._firsts[files]) * self.length

    def offsets(self, ids: Any) -> Any:
        """Where the first block of each begins."""
        return self.places(ids) * self.width // HELD * BLOCK

    @property
    def span_bytes(self) -> int:
        return reach((self.length + 1) * self.width) * BLOCK

    def tokens_of(self, i: int, span: bytes | memoryview) -> bytes:
        """A window's own bytes, out of the blocks that were read for it."""
        first, start = divmod(int(self.places(i)) * self.width, HELD)
        return opened(span, first)[start : start + (self.length + 1) * self.width]

    def cut(self, tokens: int) -> tuple["Windows", "Windows"]:
        """The first `tokens` tokens, and the rest."""
        middles = []
        for start, stop in zip(self.starts, self.stops, strict=True):
            middles.append(start + min(tokens, stop - start))
            tokens -= middles[-1] - start
        return replace(self, stops=middles), replace(self, starts=middles)


@dataclass(frozen=True)
class Computed:
    """Stands in for an array with a value for each window."""

    count: int
    values: Callable[[Any], Any]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, ids: Any) -> Any:
        return self.values(ids)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self.values(np.arange(self.count))


@dataclass(frozen=True)
class Keys:
    """Stands in for Strings: a file's name and a token's place, as in `input.txt@640`."""

    windows: Windows

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, i: int) -> str:
        return self.take(np.array([i]))[0]

    def __iter__(self) -> Iterator[str]:
        for first in range(0, len(self), 4096):
            yield from self.take(np.arange(first, min(first + 4096, len(self))))

    def take(self, ids: np.ndarray) -> Strings:
        windows = self.windows
        pairs = zip(windows.files(ids).tolist(), windows.places(ids).tolist(), strict=True)
        return Strings.of(f"{windows.names[file]}@{place}" for file, place in pairs)
