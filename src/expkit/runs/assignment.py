"""What passes between a launcher and its ranks."""

import time
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from expkit.config.schema import Config
from expkit.runs.folder import RunFolder
from expkit.runs.result import Result
from expkit.storage.store import Store


@dataclass(frozen=True)
class Seat:
    """A rank's place in its job."""

    rank: int
    world: int
    local_rank: int
    rendezvous: str  # a URL for torch.distributed
    address: str = "127.0.0.1"  # by which the other ranks reach this one


@dataclass
class Assignment:
    config: Config  # settled
    folder: RunFolder
    store: Store
    indexes: dict[str, Path]  # by split
    decoded_cache: Path | None = None
    result: Result = field(default_factory=Result)  # what the launcher already knows
    scratch: Path | None = None  # a temporary folder that must go even if the launcher is killed
    options: dict[str, Any] = field(default_factory=dict)  # of commands other than `train`


class Advance(NamedTuple):
    label: str
    done: int
    total: int
    figures: str = ""


class Line(NamedTuple):
    text: str


class Failure(NamedTuple):
    message: str
    exit_code: int
    traceback: str | None = None  # for errors that are not expkit's own


class Done(NamedTuple):
    value: Any


class Link:
    """A rank's line to its launcher. A Config is the one that runs, a Result the run so far."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._last = 0.0
        self.stop_requested = False

    def send(self, event: Advance | Line | Config | Result | Failure | Done | None) -> None:
        self._last = time.monotonic()
        self._connection.send(event)

    def beat(self) -> None:
        """Shows that this rank is not hung."""
        if time.monotonic() - self._last > 0.25:
            self.send(None)
