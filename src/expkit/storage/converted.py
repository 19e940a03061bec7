"""Bounds the unpacked tars and token files in a host's cache, each of which has its own folder.

A process holds a copy by a shared lock on one byte of one file, so that thousands of shards cost
a single descriptor. The lock ends with the process.
"""

import fcntl
import os
import shutil
import threading
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from expkit.storage.ledger import EXCLUSIVE_NOW, auto_share, files_in

UNPACKED, TOKENS = "unpacked", "tokens"
_STEP = 256 << 20  # the disk fills by this much before the copies are measured again

_turn = threading.Lock()  # a process's own locks don't exclude each other
_locks: dict[Path, int] = {}  # never closed: that would end all of the process's locks on the file
_held: set[int] = set()
_free: dict[Path, int] = {}  # when room was last made


def hold(cache: Path, names: Iterable[str | Path]) -> bool:
    """Keeps those that are in `cache`, made yet or not, from removal. Whether all are there."""
    copies = [Path(name) for name in names if str(name).startswith(f"{cache}/")]
    for folder in (copy.parent for copy in copies):
        with _turn, suppress(OSError):  # it is still to be made, or the cache is read-only
            _held.add(_byte(folder))
            fcntl.lockf(_lock_file(cache), fcntl.LOCK_SH, 1, _byte(folder))
            os.utime(folder)
    return all(copy.exists() for copy in copies)


def make_room(cache: Path, nbytes: int) -> None:
    """Before a copy is made: removes the longest idle, until all fit their share of the disk."""
    with _turn, suppress(OSError):  # making the copy will say what is wrong
        lock = _lock_file(cache)
        free = shutil.disk_usage(cache).free
        if cache in _free and free - nbytes > _free[cache] - _STEP:
            return
        _free[cache], found = free, []
        for folder in (it for kind in (UNPACKED, TOKENS) for it in cache.glob(f"{kind}/*/")):
            with suppress(OSError):  # another process is making room too
                found.append(
                    (folder.stat().st_mtime, sum(it[2] for it in files_in(folder)), folder)
                )
        total = sum(size for _, size, _ in found)
        excess = total + nbytes - auto_share(free + total)
        for _, size, folder in sorted(found):
            if excess > 0 and _removed(folder, lock):
                excess -= size
                _free[cache] += size


def _removed(folder: Path, lock: int) -> bool:
    if (byte := _byte(folder)) in _held:
        return False
    try:
        fcntl.lockf(lock, EXCLUSIVE_NOW, 1, byte)
    except OSError:
        return False
    try:
        shutil.rmtree(folder, ignore_errors=True)
    finally:
        fcntl.lockf(lock, fcntl.LOCK_UN, 1, byte)
    return not folder.exists()


def _byte(folder: Path) -> int:
    """Two copies that share one only keep each other a little longer."""
    return zlib.crc32(os.fsencode(folder.name))


def _lock_file(cache: Path) -> int:
    if cache not in _locks or not os.fstat(_locks[cache]).st_nlink:  # the cache was deleted
        cache.mkdir(parents=True, exist_ok=True)
        _locks[cache] = os.open(cache / "converted.lock", os.O_RDWR | os.O_CREAT, 0o666)
    return _locks[cache]
