"""Trying again: back-off with jitter, up to a deadline."""

import random
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

from expkit.errors import ExpkitError
from expkit.storage.process import Counters

T = TypeVar("T")

FIRST_PAUSE_S = 0.02
LONGEST_PAUSE_S = 8.0
UNREACHED_S = 3.0  # a server that has never answered is more likely mistyped than down
_jitter = random.SystemRandom()  # the global generator belongs to the experiment
# Once a thread's event is set, nobody wants its reads any more.
abandoned: ContextVar[threading.Event] = ContextVar("abandoned")


class Transient(Exception):
    """A failure that may pass."""


class Unreached(Transient):
    """A failure that suggests a wrong address."""


def retried(attempt: Callable[[], T], what: str, retry_s: float, counters: Counters) -> T:
    first_failure, pause, tries = None, FIRST_PAUSE_S, 0
    while True:
        tries += 1
        counters.add("requests")
        try:
            return attempt()
        except Transient as failure:
            now = time.monotonic()
            first_failure = first_failure or now
            unreached = isinstance(failure, Unreached)
            left = first_failure + (min(retry_s, UNREACHED_S) if unreached else retry_s) - now
            if left <= 0:
                remedy = (
                    "Check the address (storage.endpoint for a bucket) and the network."
                    if unreached
                    else f"Try later, or raise storage.retry_s (now {retry_s:g})."
                )
                count = "1 try" if tries == 1 else f"{tries} tries"
                raise ExpkitError(f"{what} failed after {count}: {failure}. {remedy}") from None
        if abandoned.get(threading.Event()).wait(min(left, pause * _jitter.uniform(0.5, 1.5))):
            raise ExpkitError(f"{what} was abandoned.")
        counters.add("retries")
        pause = min(2 * pause, LONGEST_PAUSE_S)
