"""One live writer for each folder, and the way to ask it to stop."""

import contextlib
import fcntl
import hashlib
import os
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from expkit.errors import InputError
from expkit.formats import Damaged, dump_record, load_record
from expkit.runs.journal import local_path
from expkit.storage.store import Store

FORMAT = 1
WRITER, STOP = "writer.json", "stop.txt"
BEAT_SECONDS = 15.0
SILENT_SECONDS = 90.0  # a writer on another host counts as dead after this
_BOOT = Path("/proc/sys/kernel/random/boot_id")


class InUse(InputError):
    """The folder has a live writer."""


@dataclass
class _Writer:
    host: str
    machine: str
    pid: int
    boot: str
    born: int
    beat: float


def is_alive(store: Store) -> bool:
    return _live_writer(store) is not None


def is_abandoned(store: Store) -> bool:
    """Whether its last writer was killed, and none has come since."""
    record = store.stat(WRITER)  # and again afterwards, since a writer may come or go meanwhile
    return bool(record) and not is_alive(store) and store.stat(WRITER) == record


def ask_to_stop(store: Store) -> None:
    store.write(STOP, b"")


@contextlib.contextmanager
def sole_writer(store: Store, on_stop: Callable[[], None]) -> Iterator[None]:
    """Holds the folder. `on_stop` is called, from a thread, when someone asks for that."""
    with host_lock(store):
        if writer := _live_writer(store):
            raise InUse(
                f"{store.url} is in use by process {writer.pid} on {writer.host}. "
                "Wait for it, end it with `expkit stop`, or choose another run.dir."
            )
        store.delete(STOP)
        _beat(store)
    leaving = threading.Event()
    keeper = threading.Thread(target=_keep, args=(store, leaving, on_stop), daemon=True)
    keeper.start()
    try:
        yield
    finally:
        leaving.set()
        keeper.join()
        store.delete(STOP)
        store.delete(WRITER)


@contextlib.contextmanager
def host_lock(store: Store) -> Iterator[None]:
    """Makes looking for a writer and becoming it one step, among this host's processes."""
    if path := local_path(store):
        path.mkdir(parents=True, exist_ok=True)
        lock = os.open(path, os.O_RDONLY)
    else:
        lock = os.open(tempfile.gettempdir(), os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # network file systems may not lock folders
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)


def _machine() -> str:
    """Differs wherever process ids do, as in two containers that share a host name."""
    space = f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    return hashlib.sha256(space.encode()).hexdigest()[:16]


def _age(pid: int) -> int:
    """Tells a process from a later one with its id; unlike a date, no clock change moves it."""
    return round((psutil.Process(pid).create_time() - psutil.boot_time()) * 100)


def _beat(store: Store) -> None:
    pid, boot = os.getpid(), _BOOT.read_text().strip()
    writer = _Writer(socket.gethostname(), _machine(), pid, boot, _age(pid), time.time())
    store.write(WRITER, dump_record(writer, FORMAT))


def _live_writer(store: Store) -> _Writer | None:
    try:
        writer = load_record(_Writer, store.get(WRITER) or b"", store.url_of(WRITER), FORMAT)
    except Damaged:  # absent, or cut short by a power cut
        return None
    if writer.machine != _machine():
        return writer if time.time() - writer.beat < SILENT_SECONDS else None
    if writer.boot != _BOOT.read_text().strip():  # a start-up script gets the same id again
        return None
    try:
        ended = psutil.Process(writer.pid).status() == psutil.STATUS_ZOMBIE
        return None if ended or abs(_age(writer.pid) - writer.born) > 150 else writer
    except (psutil.NoSuchProcess, ValueError):
        return None


def _keep(store: Store, leaving: threading.Event, on_stop: Callable[[], None]) -> None:
    last_beat, asked = time.monotonic(), False
    while not leaving.wait(0.25 if local_path(store) else 2.0):
        with contextlib.suppress(Exception):  # a bucket's bad minute must not end the beats
            if not asked and store.stat(STOP):
                asked = True
                on_stop()
            if time.monotonic() - last_beat > BEAT_SECONDS:
                _beat(store)
                last_beat = time.monotonic()
