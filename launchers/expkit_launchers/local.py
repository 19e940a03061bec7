"""Runs one job on this machine, and keeps its folder true whatever happens."""

import contextlib
import shlex
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any, NamedTuple

from expkit.config.expectations import shortfall
from expkit.config.machine import this_machine
from expkit.config.schema import Config, to_tree
from expkit.config.settle import world_size
from expkit.data.decoded_cache import shared_file
from expkit.errors import ExpkitError
from expkit.runs.assignment import Assignment
from expkit.runs.checkpoints import latest
from expkit.runs.folder import REQUEST, RunFolder
from expkit.runs.provenance import record_provenance
from expkit.runs.result import Result, Status
from expkit_launchers.cluster.follower import Follower
from expkit_launchers.cluster.joining import joined
from expkit_launchers.cluster.leader import Leader
from expkit_launchers.display import Display, choices, summary
from expkit_launchers.fitting import FIT, fit
from expkit_launchers.holding import holding
from expkit_launchers.jobs import Job
from expkit_launchers.ranks import Share
from expkit_launchers.spawning import warm_server
from expkit_launchers.staging import staged
from expkit_launchers.stopping import Stop

_SNAPSHOT_SECONDS = 2.0


class Outcome(NamedTuple):
    result: Result
    error: ExpkitError | None = None  # None for a complete run alone


def run_job(job: Job, stop: Stop, display: Display, share: Share | None = None) -> Outcome:
    with joined(job.request) as role:
        if isinstance(role, Follower):
            return Outcome((role.serve(stop, display) or [Result()])[-1])
        with holding(job.folder, stop.request):
            outcome = _LocalRun(job, stop, display, share, role).run()
        if role:
            role.announce(*outcome)
        return outcome


def resume_command(folder: RunFolder) -> str:
    endpoint = folder.storage.endpoint if folder.url.startswith("gs://") else None
    return shlex.join(
        ["expkit", "resume", folder.url, *[f"storage.endpoint={endpoint}"] * bool(endpoint)]
    )


class _LocalRun:
    def __init__(
        self, job: Job, stop: Stop, display: Display, share: Share | None, leader: Leader | None
    ) -> None:
        self.leader = leader
        self.job, self.stop, self.display, self.share = job, stop, display, share
        self.config = config = job.config
        hardware = config.hardware
        self.result = Result(
            world_size=world_size(config),
            probe=config.run.probe,
            hardware=this_machine().describe(hardware.accelerator, int(hardware.devices)),
            started=time.time(),
        )
        self._snapshot_at = time.monotonic()

    def run(self) -> Outcome:
        job, error = self.job, None
        warm_server(self.config, FIT)  # it imports torch while the data is indexed
        job.folder.write_tree(REQUEST, to_tree(job.request))
        job.folder.write_status(Status.RUNNING, starting=True)
        if last := latest(job.folder):  # so that a start that fails loses nothing of the result
            last.header.progress.fill(self.result)
        job.folder.write_result(self.result)
        try:
            self._train()
        except KeyboardInterrupt:
            self.result.status = Status.STOPPED
        except ExpkitError as failure:
            error = failure
        except Exception as failure:
            error = ExpkitError(f"{type(failure).__name__}: {failure}", traceback.format_exc())
        result = self.result
        result.seconds = time.time() - result.started
        if error:
            result.status, result.error = Status.ERROR, str(error)
        job.folder.write_result(result)
        job.folder.write_status(result.status)
        for line in summary(result, self.config):
            self.display.say(line)
        if result.status == Status.STOPPED:
            error = ExpkitError(f"Stopped. To continue: {resume_command(job.folder)}")
        return Outcome(result, error)

    def _train(self) -> None:
        job, config, result = self.job, self.config, self.result
        with contextlib.ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="expkit-")))
            with self.stop.interruptible():
                data = stack.enter_context(
                    staged(config, job.folder, scratch, job.cold, leads=bool(self.leader))
                )
            if config.hardware.accelerator == "cpu" and not config.strategy.splits_cpu:
                data.notes.append(f"On a CPU, strategy={config.strategy.name} runs as one replica.")
            result.emulated, result.caches, result.notes = (
                data.store.emulated,
                data.caches,
                data.notes,
            )
            if data.store.emulated:
                self.display.say("The bucket is emulated on this machine, and so are its figures.")
            for note in data.notes:
                self.display.say(note)
            record_provenance(job.folder, vars(job.origin), result.hardware, data.store.details)
            cache = stack.enter_context(shared_file())
            assignment = Assignment(
                config, job.folder, data.store, data.indexes, cache, result, scratch
            )
            crew = None
            if self.leader:
                crew = stack.enter_context(
                    self.leader.crew(job, data, scratch, self.stop, self.display)
                )
            with self.display.live():
                self.result = fit(assignment, self.stop, self._hear, self.share, crew)
        self._check_expectations()

    def _hear(self, event: Any) -> None:
        if isinstance(event, Config):
            self.config = event
            self.display.say(f"auto: {choices(self.job.request, event)}")
        elif isinstance(event, Result):
            self.result = event
            if time.monotonic() - self._snapshot_at > _SNAPSHOT_SECONDS:
                self.job.folder.write_result(event)
                self._snapshot_at = time.monotonic()
        else:
            self.display.show(event)

    def _check_expectations(self) -> None:
        config, result, rate = self.config, self.result, self.result.samples_per_second
        result.metrics |= config.task.rates(config, rate or 0.0)
        missed = shortfall(config.run.expect, result.metrics, rate)
        if missed and result.status == Status.COMPLETE:
            raise missed
