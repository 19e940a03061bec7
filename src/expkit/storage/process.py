"""State that belongs to one process, and child processes that end with their parent."""

import os
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """A value built on first use, and built anew after a fork or a pickling."""

    def __init__(self, build: Callable[[], T]) -> None:
        self._build = build
        self._locks: dict[int, threading.Lock] = {}
        self._values: dict[int, T] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return PerProcess, (self._build,)

    def get(self) -> T:
        pid = os.getpid()
        if pid not in self._values:
            with self._locks.setdefault(pid, threading.Lock()):
                if pid not in self._values:
                    self._values[pid] = self._build()
        return self._values[pid]


class Counters:
    """What one process has read through one store."""

    NAMES = ("fetched_bytes", "requests", "retries", "cached_bytes")

    def __init__(self) -> None:
        self._counts: PerProcess[Counter[str]] = PerProcess(Counter)
        self._lock = PerProcess(threading.Lock)

    def add(self, name: str, amount: int = 1) -> None:
        with self._lock.get():
            self._counts.get()[name] += amount

    def read(self) -> dict[str, int]:
        return {name: self._counts.get()[name] for name in self.NAMES}


@contextmanager
def companion(module: str, *args: str, env: dict[str, str] | None = None) -> Iterator[str]:
    """Runs a module that cleans up and exits when its input ends, as it does if we are killed.

    Yields the line that the module prints when it is ready.
    """
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", module, *args],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=env,
        start_new_session=True,  # Ctrl-C must not end it before the ranks that depend on it
    )
    try:
        assert child.stdout
        yield child.stdout.readline().strip()
    finally:
        # A line, since a forked copy of this process may be holding the pipe open.
        child.communicate("\n")
