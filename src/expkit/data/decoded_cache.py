"""Decoded samples in memory that all of a host's ranks and workers share.

The memory is one anonymous file: three counters, a table with each sample's position, and the
entries, end to end. A writer claims space under a lock that dies with it, writes its entry, and
only then sets the position, so a kill wastes some space and nothing else. Readers take no lock.
"""

import fcntl
import mmap
import os
import struct
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from expkit import resources

_SAMPLES, _CAPACITY, _USED = range(3)
_TABLE_START = 64
_ENTRY = struct.Struct("<4s5I8x")  # dtype, number of dimensions, and up to four sizes
_ALIGNMENT = 16
_SMALL = 16 << 10  # bytes, below which finding an array costs more than copying it
_CHECK_EVERY = 16 << 20  # bytes of growth between looks at the free memory
_LEAST_SPARE = 512 << 20


def auto_capacity() -> int:
    """Half of the memory that is free beyond 2 GiB; the rest is for the model and other jobs."""
    return max(resources.free_memory() - (2 << 30), 0) // 2


@contextmanager
def shared_file() -> Iterator[Path]:
    """An empty file for one job's cache, which the kernel frees when its last user ends.

    It is on no file system, so a small /dev/shm does not limit it.
    """
    descriptor = os.memfd_create("expkit-decoded")
    try:
        yield _path_of(descriptor)
    finally:
        os.close(descriptor)


class DecodedCache:
    """Arrays by sample number, never evicted. The first to open `path` sets the capacity."""

    def __init__(self, path: Path | None, samples: int, capacity_bytes: int) -> None:
        with shared_file() as private:
            self._file = os.open(path or private, os.O_RDWR)
        weakref.finalize(self, os.close, self._file)
        self._samples = samples
        self._start = _aligned(_TABLE_START + 8 * samples)
        self._spare = max(resources.free_memory() // 8, _LEAST_SPARE)
        try:
            head = self._attach(capacity_bytes)
        except OSError:  # no room even for the table: a capacity of 0 keeps nothing
            head = mmap.mmap(-1, self._start)
        self._counters = memoryview(head)[:_TABLE_START].cast("q")
        self._positions = np.frombuffer(head, np.int64, samples, _TABLE_START)

    def __reduce__(self) -> tuple[type, tuple[Path, int, int]]:
        return DecodedCache, (_path_of(self._file), self._samples, self._counters[_CAPACITY])

    @property
    def used_bytes(self) -> int:
        return self._counters[_USED]

    @property
    def growing(self) -> bool:
        """False for good once an array has found no room."""
        return self._fits(_ENTRY.size)

    def has(self, ids: np.ndarray) -> np.ndarray:
        return self._positions[ids] != 0

    def get(self, i: int) -> np.ndarray | None:
        """A read-only view of the sample's array, if it is kept."""
        if not (position := self._positions.item(i)):
            return None
        dtype, dimensions, *sizes = _ENTRY.unpack_from(self._entries, position)
        return np.ndarray(sizes[:dimensions], dtype.rstrip(), self._entries, position + _ENTRY.size)

    def stack(self, ids: np.ndarray) -> np.ndarray | None:
        """All the arrays as one, if they are kept, alike, and so small that this saves time."""
        first, positions = self.get(int(ids[0])), self._positions[ids]
        if first is None or first.nbytes > _SMALL or not positions.all():
            return None
        size = _ENTRY.size + first.nbytes
        if positions.max() + size > len(self._entries):
            return None
        windows = (len(self._entries) - size + 1, size)
        rows = np.ndarray(windows, np.uint8, self._entries, strides=(1, 1))
        headers = rows[positions, : _ENTRY.size]
        if (headers != headers[0]).any():
            return None
        return rows[positions, _ENTRY.size :].view(first.dtype).reshape(len(ids), *first.shape)

    def put(self, i: int, array: np.ndarray) -> None:
        """Keeps numbers in up to four dimensions, unless the cache is full or memory is short."""
        size = _aligned(_ENTRY.size + array.nbytes)
        if self._positions.item(i) or not self.growing:
            return
        sizes = (*array.shape, 0, 0, 0, 0)[:4]
        header = _ENTRY.pack(array.dtype.str.encode().ljust(4), array.ndim, *sizes)
        try:
            if not (position := self._claim(size)):
                return
            # Out of space, a write fails, where a store to the mapping would raise SIGBUS.
            written = os.pwritev(self._file, [header, np.ascontiguousarray(array).data], position)
        except OSError:
            written = 0
        if written == _ENTRY.size + array.nbytes:
            self._positions[i] = position
        else:
            self._stop_growing()

    def _attach(self, capacity: int) -> mmap.mmap:
        """Maps the entries, and returns the mapping of the counters and the table."""
        with self._locked():
            if not any(os.pread(self._file, _TABLE_START, 0)):
                os.posix_fallocate(self._file, 0, self._start)
                os.ftruncate(self._file, self._start + capacity)  # sparse: it costs nothing yet
                os.pwrite(self._file, struct.pack("qq", self._samples, capacity), 0)
        (samples,) = struct.unpack("q", os.pread(self._file, 8, 8 * _SAMPLES))
        if samples != self._samples:
            raise ValueError(f"this file caches {samples} samples, not {self._samples}")
        self._entries = mmap.mmap(self._file, 0, access=mmap.ACCESS_READ)
        return mmap.mmap(self._file, self._start)

    def _claim(self, size: int) -> int:
        """The position of `size` new bytes, or 0 if there is no room."""
        with self._locked():
            used = self.used_bytes
            due = not used or used // _CHECK_EVERY != (used + size) // _CHECK_EVERY
            if not self._fits(size) or (due and resources.free_memory() - size < self._spare):
                self._stop_growing()
                return 0
            self._counters[_USED] = used + size
        return self._start + used

    def _fits(self, size: int) -> bool:
        return self._counters[_USED] + size <= self._counters[_CAPACITY]

    def _stop_growing(self) -> None:
        self._counters[_CAPACITY] = 0

    @contextmanager
    def _locked(self) -> Iterator[None]:
        # flock excludes other openings only, and threads and forked workers share ours.
        lock = os.open(f"/proc/self/fd/{self._file}", os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # closing is not enough if another thread has forked
            os.close(lock)


def _path_of(descriptor: int) -> Path:
    return Path(f"/proc/{os.getpid()}/fd/{descriptor}")


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT
