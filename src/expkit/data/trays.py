"""Shared memory that carries arrays from one process to another, and is then used again.

A DataLoader would make a new file in /dev/shm for each tensor, whose pages the kernel must clear
and map anew. That costs about as much as cropping a decoded picture, and containers keep /dev/shm
small.
"""

import itertools
import mmap
import os
import weakref
from typing import Any, NamedTuple

import numpy as np

_LEAST_BYTES = 1 << 16  # a pipe is quicker below this
_HEADER = 64  # its first byte says whether the tray is in use

_numbers = itertools.count()
_open: "weakref.WeakValueDictionary[int, Trays]" = weakref.WeakValueDictionary()


class Slip(NamedTuple):
    """Stands for an array on a tray, until one process claims it with `receive`."""

    owner: int
    start: int
    shape: tuple[int, ...]
    dtype: str


class Trays:
    """Made before its users are forked. Only one of them sends."""

    def __init__(self) -> None:
        self._file = os.memfd_create("expkit-batches")
        weakref.finalize(self, os.close, self._file)
        self._number = next(_numbers)
        _open[self._number] = self
        self._edges = [0]
        self._memory: Any = b""

    def send(self, *parts: np.ndarray) -> np.ndarray | Slip:
        """The parts, joined along their first axis."""
        nbytes = sum(part.nbytes for part in parts)
        if nbytes < _LEAST_BYTES:
            return parts[0] if len(parts) == 1 else np.concatenate(parts)
        shape = (sum(map(len, parts)), *parts[0].shape[1:])
        slip = Slip(self._number, self._vacant(nbytes), shape, parts[0].dtype.str)
        np.concatenate(parts, out=self._array(slip))
        self._memory[slip.start] = True
        return slip

    def _vacant(self, nbytes: int) -> int:
        for start, stop in itertools.pairwise(self._edges):
            if nbytes <= stop - start - _HEADER and not self._memory[start]:
                return start
        # Room to spare costs nothing until it is written, and lets sizes vary.
        self._edges.append(self._edges[-1] + _HEADER + (2 << nbytes.bit_length()))
        os.ftruncate(self._file, self._edges[-1])
        self._memory = mmap.mmap(self._file, 0)
        return self._edges[-2]

    def _array(self, slip: Slip) -> np.ndarray:
        if slip.start >= len(self._memory):
            self._memory = mmap.mmap(self._file, 0)
        return np.ndarray(slip.shape, slip.dtype, self._memory, slip.start + _HEADER)


def receive(sent: Any) -> Any:
    """The array for a slip, and anything else as it is. Its tray is free once no view is left."""
    if not isinstance(sent, Slip):
        return sent
    trays = _open[sent.owner]
    array = trays._array(sent)
    weakref.finalize(array, _vacate, trays._memory, sent.start, os.getpid())
    return array


def _vacate(memory: mmap.mmap, start: int, receiver: int) -> None:
    if os.getpid() == receiver:  # and not a child that was forked with a copy of the array
        memory[start] = False
