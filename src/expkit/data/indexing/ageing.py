"""Bounds the indexes in a host's cache. Those used longest ago go first, and none that is in use.

A run's folder has its own copy, so a run that is resumed needs none of them.
"""

import fcntl
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from expkit.data.index import HEADER

MOST_BYTES = 4 << 30
LEAST_BYTES = 4 << 20  # what even the smallest counts as, which bounds their number too
SPARED_SECONDS = 24 * 3600  # so that data sets with larger indexes don't keep evicting each other
MOST_HELD = 128  # a process needs its latest few, and has only so many descriptors

_held: dict[Path, BinaryIO] = {}


def hold(folder: Path) -> None:
    """Marks it as used now, and as in use for as long as this process lives."""
    with suppress(OSError):  # it is still to be built, or the cache is read-only
        header = (folder / HEADER).open("rb")
        earlier = [_held.pop(it, None) for it in (folder, *list(_held)[:-MOST_HELD])]
        _held[folder] = header
        try:
            fcntl.flock(header, fcntl.LOCK_SH)
        finally:
            for file in filter(None, earlier):
                file.close()
        os.utime(folder)


def prune(area: Path) -> None:
    found = []
    for path in area.iterdir():
        with suppress(OSError):  # another process is pruning too
            if path.suffix != ".lock":
                size = sum(it.stat().st_size for it in path.glob("*"))
                found.append((path.stat().st_mtime, max(size, LEAST_BYTES), path))
    total = 0
    for used, size, path in sorted(found, reverse=True):
        total += size
        if total > MOST_BYTES and time.time() - used > SPARED_SECONDS:
            with suppress(OSError):  # it is held, or not ours to delete
                _delete(path)


def _delete(path: Path) -> None:
    if (path / HEADER).exists():
        with (path / HEADER).open("r+b") as header:  # NFS locks only what is open for writing
            fcntl.flock(header, fcntl.LOCK_EX | fcntl.LOCK_NB)
            (path / HEADER).unlink()
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
    Path(f"{path}.lock").unlink(missing_ok=True)
