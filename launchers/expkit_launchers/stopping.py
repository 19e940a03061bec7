"""Signals and `expkit stop` ask jobs to save and end. A second Ctrl-C kills them."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_ECHO_SECONDS = 0.3


class Stop:
    def __init__(self) -> None:
        self.requests = 0
        self._first = math.inf  # when the first signal came
        self._interruptible = False

    def request(self) -> None:
        """From any thread."""
        self.requests = max(self.requests, 1)
        if self._interruptible:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    @contextmanager
    def on_signals(self) -> Iterator["Stop"]:
        signums = [signal.SIGINT, signal.SIGTERM] if _in_main_thread() else []
        if signums and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signums.append(signal.SIGHUP)
        before = {signum: signal.signal(signum, self._handle) for signum in signums}
        try:
            yield self
        finally:
            for signum, handler in before.items():
                signal.signal(signum, handler)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """For work that has nothing to save: a request raises KeyboardInterrupt in it."""
        self._interruptible = _in_main_thread()
        try:
            if self.requests:
                raise KeyboardInterrupt
            yield
        finally:
            self._interruptible = False

    def _handle(self, signum: int, _: Any) -> None:
        # Schedulers and wrappers repeat their signals; only a person's second Ctrl-C means "now".
        self._first = min(self._first, time.monotonic())
        insists = signum == signal.SIGINT and time.monotonic() - self._first > _ECHO_SECONDS
        self.requests = max(self.requests + insists, 1)
        if self._interruptible:
            self._interruptible = False
            raise KeyboardInterrupt


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
