"""The host's cache of fetched bytes, shared by ranks, jobs and concurrent runs.

An object is cut into cells of CHUNK bytes. A cell is kept as one file, or else as a folder of
extents named START-STOP. A file is written under its name plus `.part`, with a lock that tells
others to wait for it, and then renamed. It ends with a stamp of the object's version and size.
"""

import fcntl
import hashlib
import logging
import os
import struct
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from expkit.storage.backend import CHUNK
from expkit.storage.ledger import EXCLUSIVE_NOW, Lease, Ledger, locked, on_disk, release
from expkit.storage.objects import Entry
from expkit.storage.process import Counters, PerProcess

Range = tuple[int, int]
Fetch = Callable[[int, int], bytes]

WAIT_S = 20.0  # for another's fetch; that process may be suspended
FULL_S = 5.0  # between asking for room, once there was none
_CLAIM = ".part"
_STAMP = struct.Struct("<qq")

log = logging.getLogger(__name__)


class _Extent(NamedTuple):
    start: int
    stop: int
    path: str


class ByteCache:
    def __init__(self, area: Path, cap: int, counters: Counters) -> None:
        self.cap = cap
        self._area, self._ledger, self._counters = str(area), Ledger(area), counters
        self._lease = PerProcess(partial(Lease, self._ledger, cap))
        self._off = False
        self._full_until = 0.0

    def read(
        self, entry: Entry, start: int, stop: int, wanted: Sequence[Range], fetch: Fetch
    ) -> bytes:
        """Bytes within one cell. Those outside the `wanted` ranges may come back as zeros."""
        first = start - start % CHUNK
        name = f"{entry.name}\0{first}".encode(errors="surrogateescape")
        key = hashlib.blake2b(name, digest_size=16).hexdigest()
        cell = _Extent(first, min(first + CHUNK, entry.size), f"{self._area}/{key[:2]}/{key[2:]}")
        stamp = _STAMP.pack(entry.version, entry.size)
        try:
            data = self._load(cell, stamp, start, stop)
            if data is not None:
                return data
            if (start, stop) == cell[:2] and not os.path.isdir(f"{cell.path}.d"):
                return self._read_cell(cell, stamp, fetch)
            return self._read_extents(f"{cell.path}.d", stamp, (start, stop), wanted, fetch)
        except OSError as error:  # the cache's own: a fetch raises ExpkitError
            self._turn_off(error.strerror)
            return fetch(start, stop)

    def _read_cell(self, cell: _Extent, stamp: bytes, fetch: Fetch) -> bytes:
        while self._admits():
            with ExitStack() as claims:
                claim = _claim(cell, claims)
                if claim is None and not _wait_for(cell):
                    break
                data = self._load(cell, stamp, cell.start, cell.stop)
                if data is not None:
                    return data
                if claim is not None:
                    return self._fill(cell, claim, stamp, fetch)
        return fetch(cell.start, cell.stop)

    def _read_extents(
        self, folder: str, stamp: bytes, span: Range, wanted: Sequence[Range], fetch: Fetch
    ) -> bytes:
        buffer = bytearray(span[1] - span[0])
        missing = [span]

        def take(start: int, stop: int, data: bytes | None) -> None:
            nonlocal missing
            if data is not None:
                buffer[start - span[0] : stop - span[0]] = data
                missing = _without(missing, start, stop)

        def needed(ranges: Sequence[Range]) -> list[Range]:
            return [(a, b) for a, b in ranges if any(a < y and x < b for x, y in wanted)]

        patient = True
        while True:
            for extent in _extents(folder, span):
                for start, stop in _within(missing, extent):
                    if not extent.path.endswith(_CLAIM):
                        take(start, stop, self._load(extent, stamp, start, stop))
            missing = needed(missing)
            if not missing or not patient or not self._admits():
                break
            os.makedirs(folder, exist_ok=True)
            with ExitStack() as claims:
                with locked(folder, os.O_RDONLY):
                    others, gaps = _extents(folder, span), missing
                    for extent in others:
                        gaps = _without(gaps, extent.start, extent.stop)
                    ours = [_Extent(a, b, f"{folder}/{a}-{b}") for a, b in needed(gaps)]
                    files = [_claim(extent, claims) for extent in ours]
                for extent, file in zip(ours, files, strict=True):
                    if file is not None:
                        take(extent.start, extent.stop, self._fill(extent, file, stamp, fetch))
            # Only with our own claims given up, so that two readers never wait for each other.
            patient = all(
                _wait_for(extent._replace(path=extent.path.removesuffix(_CLAIM)))
                for extent in others
                if _within(missing, extent)
            )
        for start, stop in missing:
            take(start, stop, fetch(start, stop))
        return bytes(buffer)

    def _load(self, extent: _Extent, stamp: bytes, start: int, stop: int) -> bytes | None:
        try:
            file = os.open(extent.path, os.O_RDONLY)
        except FileNotFoundError:
            return None
        try:
            if os.pread(file, len(stamp) + 1, extent.stop - extent.start) == stamp:
                self._counters.add("cached_bytes", stop - start)
                return os.pread(file, stop - start, start - extent.start)
            with suppress(FileNotFoundError):  # of another version, or cut short by a crash
                os.unlink(extent.path)
                self._ledger.refund(on_disk(os.fstat(file).st_size))
            return None
        finally:
            os.close(file)

    def _fill(self, extent: _Extent, claim: int, stamp: bytes, fetch: Fetch) -> bytes:
        data = fetch(extent.start, extent.stop)
        length = len(data) + len(stamp)
        try:
            if not self._lease.get().take(on_disk(length)):
                self._full_until = time.monotonic() + FULL_S
            elif os.writev(claim, [data, stamp]) == length:
                os.rename(extent.path + _CLAIM, extent.path)
            else:
                self._turn_off("the disk is full")
        except OSError as error:
            self._turn_off(error.strerror)
        return data

    def _admits(self) -> bool:
        return not self._off and time.monotonic() >= self._full_until

    def _turn_off(self, reason: str | None) -> None:
        if not self._off:
            self._off = True
            log.warning("No more bytes are cached in %s: %s.", self._ledger.root, reason)


def _claim(extent: _Extent, claims: ExitStack) -> int | None:
    """The new, locked file to write the extent to, or None if another has it."""
    path = extent.path + _CLAIM
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        try:
            file = os.open(path, flags, 0o666)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            file = os.open(path, flags, 0o666)
    except FileExistsError:
        return None
    claims.callback(release, file)
    fcntl.flock(file, fcntl.LOCK_EX)
    if not _still_at(path, file):  # it was taken for abandoned, just before we locked it
        return None
    claims.callback(_drop, path, file)
    return file


def _wait_for(extent: _Extent) -> bool:
    """Waits until nobody is fetching the extent; False if that takes too long."""
    path = extent.path + _CLAIM
    deadline, pause = time.monotonic() + WAIT_S, 0.002
    while time.monotonic() < deadline:
        try:
            with locked(path, os.O_WRONLY, EXCLUSIVE_NOW) as file:
                _drop(path, file)  # its writer was killed
            return True
        except FileNotFoundError:
            return True
        except BlockingIOError:
            time.sleep(pause)
            pause = min(2 * pause, 0.02)
    return False


def _drop(path: str, file: int) -> None:
    with suppress(OSError):
        if _still_at(path, file):
            os.unlink(path)


def _still_at(path: str, file: int) -> bool:
    try:
        return os.path.samestat(os.stat(path), os.fstat(file))
    except FileNotFoundError:
        return False


def _extents(folder: str, span: Range) -> list[_Extent]:
    """The extents that touch a span, whether kept or claimed."""
    found = []
    with suppress(FileNotFoundError):
        for name in os.listdir(folder):
            start, _, stop = name.removesuffix(_CLAIM).partition("-")
            if start.isdigit() and stop.isdigit() and int(start) < span[1] and span[0] < int(stop):
                found.append(_Extent(int(start), int(stop), f"{folder}/{name}"))
    return found


def _within(ranges: Sequence[Range], extent: _Extent) -> list[Range]:
    cut = [(max(start, extent.start), min(stop, extent.stop)) for start, stop in ranges]
    return [(start, stop) for start, stop in cut if start < stop]


def _without(ranges: Sequence[Range], start: int, stop: int) -> list[Range]:
    cut = [part for a, b in ranges for part in ((a, min(b, start)), (max(a, stop), b))]
    return [(a, b) for a, b in cut if a < b]
