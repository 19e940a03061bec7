"""`task=command` on one host. The hosts of a job hear of each other through its folder."""

import json
import math
import os
import shlex
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from expkit.config.cloud import script_of
from expkit.config.expectations import shortfall
from expkit.config.machine import this_machine
from expkit.config.schema import to_record, to_tree
from expkit.config.tasks.command import CommandConfig
from expkit.errors import ExpkitError
from expkit.runs.folder import CONFIG, REQUEST
from expkit.runs.journal import Journal, local_path
from expkit.runs.provenance import record_provenance
from expkit.runs.result import Result, Status
from expkit.runs.writer import SILENT_SECONDS, is_alive
from expkit_launchers.display import Display, summary
from expkit_launchers.holding import holding
from expkit_launchers.jobs import Job
from expkit_launchers.local import Outcome, resume_command
from expkit_launchers.ranks import Share
from expkit_launchers.shell import Shell
from expkit_launchers.stopping import Stop

_LOOK_SECONDS = 2.0


@dataclass(frozen=True)
class Host:
    rank: int = 0
    nodes: int = 1
    address: str = "127.0.0.1:29500"  # of host 0; it also tells one start of a job from another


def run_command(
    job: Job, stop: Stop, display: Display, share: Share | None = None, host: Host | None = None
) -> Outcome:
    host = host or Host()
    held = job.folder.child(f"hosts/{host.rank}") if host.rank else job.folder
    with holding(held, stop.request):
        return _CommandRun(job, stop, display, share or Share(), host).run()


class _CommandRun:
    def __init__(self, job: Job, stop: Stop, display: Display, share: Share, host: Host) -> None:
        assert isinstance(job.config.task, CommandConfig)
        self.job, self.folder, self.task = job, job.folder, job.config.task
        self.stop, self.display, self.share, self.host = stop, display, share, host
        self.result = Result(
            world_size=host.nodes, hardware=this_machine().describe("cpu", 1), started=time.time()
        )
        self._ends: dict[int, tuple[Status, str | None]] = {}  # of the other hosts
        self._looked = -math.inf

    def run(self) -> Outcome:
        job, folder, result, first = self.job, self.folder, self.result, not self.host.rank
        if first:
            folder.write_tree(REQUEST, to_tree(job.request))
            folder.write_tree(CONFIG, to_record(job.config))
            folder.write_status(Status.RUNNING, starting=True)
            folder.write_result(result)
            record_provenance(folder, vars(job.origin), result.hardware, {})
        error = None
        try:
            result.status = self._execute()
            while first and result.status == Status.COMPLETE and self._others_run():
                result.status = self._interruption() or Status.COMPLETE
                time.sleep(0.1)
            if first and result.status == Status.COMPLETE:
                result.status = self._interruption() or self._judge()
        except (ExpkitError, OSError) as failure:
            error = failure if isinstance(failure, ExpkitError) else ExpkitError(str(failure))
            result.status, result.error = Status.ERROR, str(error)
        result.seconds = time.time() - result.started
        if self.host.nodes > 1:
            end = [self.host.address, result.status, result.error]
            folder.write_json(f"hosts/{self.host.rank}.json", end)
        if first:
            folder.write_result(result)
            folder.write_status(result.status)
            for line in summary(result, job.config):
                self.display.say(line)
        if result.status == Status.STOPPED:
            error = ExpkitError(f"Stopped. To run it again: {resume_command(folder)}")
        return Outcome(result, error)

    def _execute(self) -> Status:
        task, rank = self.task, self.host.rank
        with (
            tempfile.TemporaryDirectory(prefix="expkit-", ignore_cleanup_errors=True) as scratch,
            Journal(self.folder.store, f"logs/rank-{rank}.log") as log,
        ):
            clone, metrics = Path(scratch, "repository"), Path(scratch, "metrics.json")
            inside = clone if task.repository else None
            steps = [
                ("Cloning task.repository", _cloning(task, clone), None),
                ("task.setup", script_of(task.setup), inside),
                ("task.run", script_of(task.run), inside),
            ]

            def show(text: str) -> None:
                log.write(text)
                for line in text.splitlines():
                    self.display.say(line)

            with Shell(self._environment(metrics), show) as shell:
                for title, script, cwd in (step for step in steps if step[1]):
                    code = shell.run(script, cwd, self._must_end, lambda: self.stop.requests > 1)
                    if ended := self._interruption():
                        return ended
                    if code:
                        where = f" on host {rank}" * (self.host.nodes > 1)
                        logged = self.folder.store.url_of(f"logs/rank-{rank}.log")
                        raise ExpkitError(f"{title} exited with {code}{where}. See {logged}.")
            if not rank and metrics.exists():
                self.result.metrics = _metrics(metrics.read_bytes())
        return Status.COMPLETE

    def _environment(self, metrics: Path) -> dict[str, str]:
        if output := local_path(self.folder.store, "output"):
            output.mkdir(exist_ok=True)
        address, _, port = self.host.address.rpartition(":")
        ours = {
            "GCS_OUTPUT": self.folder.store.url_of("output"),
            "EXPKIT_METRICS": metrics,
            "NODE_RANK": self.host.rank,
            "NUM_NODES": self.host.nodes,
            "MASTER_ADDR": address,
            "MASTER_PORT": port,
        }
        added = self.share.env | ours | self.job.config.hardware.env
        return os.environ | {name: str(value) for name, value in added.items()}

    def _must_end(self) -> bool:
        try:
            return self._interruption() is not None
        except ExpkitError:
            return True

    def _interruption(self) -> Status | None:
        """STOPPED if any host was asked to stop. Raises for a time-out or another host's fault."""
        self._look()
        limit = self.task.timeout_min
        if self.stop.requests:
            return Status.STOPPED
        for status, error in self._ends.values():
            if status == Status.ERROR:
                raise ExpkitError(error or status)
            if status == Status.STOPPED:
                return status
        if limit and time.time() - self.result.started > 60 * limit:
            raise ExpkitError(f"The commands were ended after task.timeout_min={limit:g} minutes.")
        return None

    def _others_run(self) -> bool:
        return len(self._ends) < self.host.nodes - 1

    def _look(self) -> None:
        if time.monotonic() - self._looked < _LOOK_SECONDS:
            return
        self._looked = time.monotonic()
        due = time.time() - self.result.started > SILENT_SECONDS
        others = [0] if self.host.rank else range(1, self.host.nodes)
        for rank in (rank for rank in others if rank not in self._ends):
            held = self.folder.child(f"hosts/{rank}") if rank else self.folder
            silent = due and not is_alive(held.store)  # asked first, as it leaves after its word
            address, status, error = self.folder.read_json(f"hosts/{rank}.json") or [None] * 3
            if address == self.host.address:
                self._ends[rank] = Status(status), error
            elif silent:
                self._ends[rank] = Status.ERROR, f"Lost host {rank}: it has fallen silent."

    def _judge(self) -> Status:
        if missed := shortfall(self.job.config.run.expect, self.result.metrics, None):
            raise missed
        return Status.COMPLETE


def _cloning(task: CommandConfig, into: Path) -> str:
    if not task.repository:
        return ""
    commands = [["git", "clone", "--quiet", "--", task.repository, str(into)]]
    if task.commit:
        commands.append(["git", "-C", str(into), "checkout", "--quiet", task.commit, "--"])
    commands.append(["git", "-C", str(into), "--no-pager", "log", "-1", "--format=At commit %H"])
    return "\n".join(map(shlex.join, commands))


def _metrics(text: bytes) -> dict[str, float]:
    try:
        metrics = json.loads(text)
        if all(type(it) in (int, float) and math.isfinite(it) for it in metrics.values()):
            return metrics
    except (ValueError, AttributeError, OverflowError):
        pass
    raise ExpkitError('$EXPKIT_METRICS must hold one JSON object of numbers, as in {"loss": 0.4}.')
