"""Starts a job's ranks on this machine, and watches them until the last has ended."""

import contextlib
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from typing import Any

from expkit.config.devices import processes_per_host
from expkit.config.settle import world_size
from expkit.errors import ExpkitError, InputError
from expkit.runs.assignment import Assignment, Done, Failure, Seat
from expkit.runs.journal import Journal
from expkit_launchers.display import without_noise
from expkit_launchers.forkserver import Surroundings, kill_group
from expkit_launchers.lines import LONGEST_LINE, Lines
from expkit_launchers.pinning import cores_of
from expkit_launchers.spawning import Process, environment_of, warm_server
from expkit_launchers.stopping import Stop

_CAUSE_SECONDS = 5.0


@dataclass(frozen=True)
class Share:
    """The part of the machine that a job may use."""

    cores: set[int] = field(default_factory=lambda: os.sched_getaffinity(0))
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Crew:
    """This launcher's ranks, in a job that has other launchers."""

    ranks: range
    rendezvous: str = ""
    address: str = "127.0.0.1"
    interface: str = "lo"
    check: Callable[[], None] = lambda: None  # raises once the job has ended elsewhere


def run_ranks(
    entry: str,
    assignment: Assignment,
    stop: Stop,
    on_event: Callable[[Any], None],
    share: Share | None = None,
    crew: Crew | None = None,
    alone: bool = False,
) -> list[Any]:
    """Each rank's return value. If one fails, the others are killed and its error is raised.

    With `alone`, only the first of these ranks runs, in a world of its own.
    """
    config, share = assignment.config, share or Share()
    if config.hardware.nodes > 1 and not crew:
        raise InputError("This runs on one host; set hardware.nodes=1, or give hardware.address.")
    per_host, world = processes_per_host(config), world_size(config)
    crew, server = crew or Crew(range(world)), warm_server(config, entry)
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="expkit-", dir=assignment.scratch)
        )
        outermost = str(assignment.scratch or scratch)
        # A file, unlike a port, cannot be taken by another run.
        own = f"file://{scratch}/rendezvous"
        ranks = []
        for number in crew.ranks[:1] if alone else crew.ranks:
            local = number % per_host
            seat = Seat(number, world, local, crew.rendezvous or own, crew.address)
            seat = Seat(0, 1, local, own) if alone else seat
            env = {"GLOO_SOCKET_IFNAME": crew.interface, **os.environ, **share.env}
            env |= {"RANK": str(seat.rank), "LOCAL_RANK": str(local), "WORLD_SIZE": str(seat.world)}
            pinned = config.hardware.pin_cores is True
            cores = cores_of(share.cores, local, per_host) if pinned else share.cores
            path = [*sys.path, os.getcwd()]
            around = Surroundings(env | environment_of(config), os.getcwd(), path, cores, outermost)
            process = stack.enter_context(server.spawn(around))
            log = stack.enter_context(Journal(assignment.folder.store, f"logs/rank-{number}.log"))
            ranks.append(_Rank(number, process, log, (entry, assignment, seat), on_event))
        try:
            logs = assignment.folder.store.url_of("logs")
            _watch(ranks, stop, config.run.hang_timeout_s, logs, crew.check)
        finally:
            _end(ranks)
    return [rank.value for rank in ranks]


def is_echo(error: object) -> bool:
    """Whether an error only says that another rank or host has gone."""
    return bool(re.search("Connection |Broken pipe|gloo/|Horovod has been shut", str(error)))


class _Rank:
    def __init__(
        self,
        number: int,
        process: Process,
        log: Journal,
        work: Any,
        on_event: Callable[[Any], None],
    ) -> None:
        self.number, self.value = number, None
        self.pid: int | None = None
        self.code: int | None = None
        self.failure: Failure | None = None
        self.done = self.listening = False
        self.heard = self.failed_at = time.monotonic()
        self.lines = Lines(lambda text: log.write(without_noise(text)))
        self._process, self._work, self._on_event = process, work, on_event
        self.readers: dict[Any, Callable[[], None]] = {
            process.output: self._read_output,
            process.link: self._read_link,
            process.lifeline: self._read_lifeline,
        }

    @property
    def lost(self) -> bool:
        """It has ended without a word."""
        silent = not (self.done or self.failure or self._process.link in self.readers)
        return self.code is not None and silent

    def send_signal(self, signum: int) -> None:
        if self.pid and self.code is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signum)

    def _read_output(self) -> None:
        if data := os.read(self._process.output, LONGEST_LINE):
            self.lines.add(data)
        else:
            self.lines.flush()
            del self.readers[self._process.output]

    def _read_link(self) -> None:
        try:
            event = self._process.link.recv()
        except (EOFError, OSError):
            del self.readers[self._process.link]
            return
        self.heard, self.listening = time.monotonic(), True
        if isinstance(event, Done):
            self.value, self.done = event.value, True
        elif isinstance(event, Failure):
            self.failure, self.failed_at = event, self.heard
        elif event is not None:
            self._on_event(event)

    def _read_lifeline(self) -> None:
        try:
            number = self._process.lifeline.recv()
        except (EOFError, OSError):  # its keeper was killed
            number = -signal.SIGKILL
            if self.pid:
                kill_group(self.pid)
        if self.pid is None and number > 0:
            self.pid, self.heard = number, time.monotonic()
            with contextlib.suppress(OSError):
                self._process.link.send(self._work)
            return
        self.code = number
        del self.readers[self._process.lifeline]


def _listen(ranks: list[_Rank], seconds: float) -> bool:
    readers = {source: read for rank in ranks for source, read in rank.readers.items()}
    ready = wait(list(readers), seconds)
    for source in ready:
        readers[source]()
    return bool(ready)


def _listen_for(ranks: list[_Rank], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0 and any(rank.readers for rank in ranks):
        _listen(ranks, left)


def _watch(
    ranks: list[_Rank], stop: Stop, hang_seconds: float, logs: str, check: Callable[[], None]
) -> None:
    told: set[_Rank] = set()
    while not all(rank.done for rank in ranks):
        busy = _listen(ranks, 0.05)
        if any(rank.failure or rank.lost for rank in ranks):
            _await_cause(ranks)
            raise _first_error(ranks, logs)
        check()
        if stop.requests > 1 or (stop.requests and not any(rank.pid for rank in ranks)):
            raise KeyboardInterrupt
        for rank in ranks:
            if stop.requests and rank.listening and rank not in told:
                rank.send_signal(signal.SIGTERM)
                told.add(rank)
        waiting = [rank for rank in ranks if rank.pid and not rank.done]
        if not busy and any(time.monotonic() - rank.heard > hang_seconds for rank in waiting):
            for rank in ranks:
                rank.send_signal(signal.SIGUSR1)
            _listen_for(ranks, 0.5)
            raise ExpkitError(
                f"The job hung: no progress for run.hang_timeout_s={hang_seconds:g} seconds. "
                f"Each rank's stack is at the end of its log in {logs}."
            )


def _await_cause(ranks: list[_Rank]) -> None:
    """A killed rank's peers may complain well before its keeper gets a turn to report."""
    deadline = time.monotonic() + _CAUSE_SECONDS
    while True:
        _listen_for(ranks, 0.1)
        known = any(it.lost or (it.failure and not is_echo(it.failure.message)) for it in ranks)
        if known or all(it.failure or it.done for it in ranks) or time.monotonic() > deadline:
            return


def _first_error(ranks: list[_Rank], logs: str) -> ExpkitError:
    for rank in (rank for rank in ranks if rank.lost):
        code = rank.code or 0
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
        advice = (
            "If memory ran out, lower data.batch_size, data.workers or data.decoded_cache_gb."
            if code == -signal.SIGKILL
            else f"See {logs}/rank-{rank.number}.log."
        )
        return ExpkitError(f"Rank {rank.number} {how}. {advice}", rank.lines.last_words)
    failed = [rank for rank in ranks if rank.failure]
    rank = min(failed, key=lambda rank: (is_echo(rank.failure and rank.failure[0]), rank.failed_at))
    assert rank.failure
    message, exit_code, traceback = rank.failure
    if exit_code == InputError.exit_code:
        return InputError(message)
    return ExpkitError(f"Rank {rank.number} failed: {message}" if traceback else message, traceback)


def _end(ranks: list[_Rank]) -> None:
    for rank in ranks:
        if rank.pid and rank.code is None and not rank.done:
            kill_group(rank.pid)
    started = [rank for rank in ranks if rank.pid]
    _listen_for(started, 5.0)  # for the last of their logs, and so that none outlives the job
