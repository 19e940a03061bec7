"""The byte cache's size: who holds how much, and what must go to make room.

Each data set has an area, a folder of the cache. A run holds a shared lock on its area. Room is
made by removing whole idle areas, never by trading one object of an area for another: epochs read
everything once, so any such trade would evict what is needed next.
"""

import errno
import fcntl
import json
import os
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from expkit.storage.folders import PARTIAL, partial_name

EXCLUSIVE_NOW = fcntl.LOCK_EX | fcntl.LOCK_NB
BLOCK = 4096
AUTO_SHARE = 0.5
AUTO_SPARE = 5e9  # bytes that `auto` always leaves for checkpoints and other jobs
SPARE_BYTES, SPARE_SHARE = 2e9, 0.05  # a disk with less free than the smaller of these is full
LEASE = 16 << 20
UNUSED_S = 7 * 86_400


@contextmanager
def locked(path: str | Path, flags: int, mode: int = fcntl.LOCK_EX) -> Iterator[int]:
    file = os.open(path, flags, 0o666)
    try:
        fcntl.flock(file, mode)
        yield file
    finally:
        release(file)


def release(file: int) -> None:
    # Closing alone would leave the lock with any process that was forked meanwhile.
    fcntl.flock(file, fcntl.LOCK_UN)
    os.close(file)


def on_disk(nbytes: int) -> int:
    return nbytes + -nbytes % BLOCK


def auto_share(room: int) -> int:
    """What a cache may take of the free space and its own size together."""
    return int(max(0, min(room * AUTO_SHARE, room - AUTO_SPARE)))


class Ledger:
    def __init__(self, area: Path) -> None:
        self.root, self.area = area.parent, area
        self._file = str(self.root / "ledger.json")

    @contextmanager
    def _accounts(self) -> Iterator[dict[str, int]]:
        with locked(self._file, os.O_RDWR | os.O_CREAT) as file:
            before = os.pread(file, 1 << 16, 0)
            try:
                accounts = json.loads(before)
            except ValueError:  # new, or lost in a crash
                areas = [path for path in self.root.glob("[!.]*") if path.is_dir()]
                accounts = {area.name: sum(size for *_, size in files_in(area)) for area in areas}
            accounts.setdefault(self.area.name, 0)
            yield accounts
            after = json.dumps(accounts).encode().ljust(len(before))
            if after != before:
                os.pwrite(file, after, 0)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps other runs from evicting the area."""
        self.root.mkdir(parents=True, exist_ok=True)
        with self._accounts() as accounts:
            for name in [name for name in accounts if not (self.root / name).exists()]:
                del accounts[name]
            self.area.mkdir(exist_ok=True)
            os.utime(self.area)
            folder = os.open(self.area, os.O_RDONLY)
            fcntl.flock(folder, fcntl.LOCK_SH)
        try:
            yield
        finally:
            release(folder)

    def auto_cap(self) -> int:
        with self._accounts() as accounts:
            room = shutil.disk_usage(self.root).free + sum(accounts.values())
        return auto_share(room)

    def reserve(self, nbytes: int, cap: int) -> bool:
        disk = shutil.disk_usage(self.root)
        if disk.free - nbytes < min(SPARE_BYTES, SPARE_SHARE * disk.total):
            raise OSError(errno.ENOSPC, "the disk is nearly full")
        with self._accounts() as accounts:
            if accounts[self.area.name] + nbytes > cap or not self._evict(accounts, cap - nbytes):
                return False
            accounts[self.area.name] += nbytes
            return True

    def refund(self, nbytes: int) -> None:
        with self._accounts() as accounts:
            accounts[self.area.name] = max(0, accounts[self.area.name] - nbytes)

    def tidy(self, cap: int) -> None:
        """Meets a cap that was lowered, and rids a full area of what nobody reads any more."""
        self._empty_trash()
        swept = self.area / "swept"
        with self._accounts() as accounts:
            self._evict(accounts, cap)
            held = accounts[self.area.name]
        now = time.time()
        recent = swept.exists() and swept.stat().st_mtime > now - 86_400
        if held < 0.9 * cap or (held <= cap and recent):
            return
        kept = 0
        for path, used, size in files_in(self.area):
            if used > now - UNUSED_S and kept + size <= cap:
                kept += size
            else:
                path.unlink(missing_ok=True)
        self.refund(held - kept)
        swept.touch()

    def _evict(self, accounts: dict[str, int], target: int) -> bool:
        """Removes idle areas, the least recently used first, until the rest fits `target`."""
        if sum(accounts.values()) <= target:
            return True
        others = [self.root / name for name in accounts if name != self.area.name]
        for area in sorted(others, key=lambda area: area.stat().st_mtime if area.exists() else 0):
            try:
                with suppress(FileNotFoundError), locked(area, os.O_RDONLY, EXCLUSIVE_NOW):
                    area.rename(partial_name(str(area)))
            except BlockingIOError:
                continue
            del accounts[area.name]
            # A million files take a minute to remove; whatever is left goes at the next start.
            threading.Thread(target=self._empty_trash, daemon=True).start()
            if sum(accounts.values()) <= target:
                return True
        return False

    def _empty_trash(self) -> None:
        for folder in self.root.glob(f".*{PARTIAL}"):
            shutil.rmtree(folder, ignore_errors=True)


class Lease:
    """Room that one process has reserved ahead, so that its threads seldom queue for the ledger."""

    def __init__(self, ledger: Ledger, cap: int) -> None:
        self._ledger, self._cap, self._left = ledger, cap, 0
        self._lock = threading.Lock()

    def take(self, nbytes: int) -> bool:
        with self._lock:
            if nbytes > self._left:
                more = max(nbytes - self._left, min(LEASE, self._cap // 1024))
                if not self._ledger.reserve(more, self._cap):
                    return False
                self._left += more
            self._left -= nbytes
            return True


def files_in(area: Path) -> Iterator[tuple[Path, float, int]]:
    """Each file's path, last use and size on disk."""
    for folder, _, names in os.walk(area):
        for name in names:
            with suppress(FileNotFoundError):
                status = (path := Path(folder, name)).stat()
                yield path, max(status.st_atime, status.st_mtime), on_disk(status.st_size)
