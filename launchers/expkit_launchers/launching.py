"""From typed requests to outcomes: the one way in for every launcher plugin and command."""

import contextlib
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import yaml

from expkit.config.machine import this_machine
from expkit.config.schema import Config, to_tree
from expkit.config.secrets import conceal
from expkit.errors import ExpkitError, InputError
from expkit.runs.folder import RunFolder
from expkit.runs.lease import Lease, catch_up
from expkit.runs.result import Result, Status
from expkit.runs.standing import POSTER
from expkit.runs.writer import InUse, is_alive
from expkit_launchers.dispatch import parties, run_party
from expkit_launchers.display import Display, choices, summary
from expkit_launchers.holding import holding
from expkit_launchers.jobs import Job, plan
from expkit_launchers.local import Outcome, resume_command
from expkit_launchers.stopping import Stop
from expkit_launchers.sweeps import Asked, Sweep, as_finished, is_detached, overall


@dataclass
class Launch:
    """One command's jobs. A search calls `run` again for each batch of trials."""

    folder: RunFolder
    is_sweep: bool
    dry: bool = False
    in_place: bool = False  # each request already names its job's folder
    outcomes: list[Outcome] = field(default_factory=list)
    _search: Stop | None = None
    _name: str = field(
        default_factory=lambda: time.strftime(f"%Y-%m-%d-%H-%M-%S-{secrets.token_hex(3)}")
    )

    def run(self, asked: list[Asked]) -> list[Outcome]:
        self.is_sweep |= len(asked) > 1
        display = Display(progress=asked[0][0].trainer.enable_progress_bar)
        if not self.dry:
            catch_up(self.folder)
        if self.is_sweep:
            sweep = Sweep(self.folder, asked, self.in_place)
            jobs = list(sweep.jobs.values())
        else:
            jobs = [plan(*asked[0], this_machine())]
        rented = [party for party in parties(jobs) if party[0].config.hardware.cloud]
        _check_detaching(jobs)
        self._give_buckets([job for party in rented for job in party])
        if self.dry:
            _show_plan(jobs, rented, display)
            return []
        if rented:
            from expkit_launchers.cloud.lifecycle import prepare

            prepare(rented)
        if not self.outcomes and not all(job.finished for job in jobs):
            display.say(f"If this is interrupted, continue with: {resume_command(self.folder)}")
        for note in dict.fromkeys(note for job in jobs for note in job.notes):
            display.say(note)
        with (self._search or Stop()).on_signals() as stop:
            if self.is_sweep:
                outcomes = sweep.run(stop, searching=self._search is not None)
            else:
                outcomes = [_run_alone(jobs[0], stop, display)]
        self.outcomes += outcomes
        if stop.requests and self.is_sweep and any(outcome.error for outcome in outcomes):
            raise ExpkitError(f"Stopped. To continue: {resume_command(self.folder)}")
        return outcomes

    @contextlib.contextmanager
    def searching(self) -> Iterator[None]:
        """Keeps the sweep RUNNING, and its folder held, between batches of trials."""
        self._search = Stop()
        with holding(self.folder, self._search.request):
            status = Status.ERROR
            try:
                yield
                status = overall([outcome.result for outcome in self.outcomes])
            finally:
                if self.outcomes:
                    self.folder.write_status(Status.STOPPED if self._search.requests else status)

    def _give_buckets(self, rented: list[Job]) -> None:
        """Hosts write to a bucket, so each job with a local folder needs one there too."""
        for job in (job for job in rented if not job.folder.store.remote):
            from expkit_launchers.cloud.checks import staging_of

            inside = job.folder.url.removeprefix(self.folder.url)
            fresh = f"{staging_of(job.request)}/runs/{self._name}{inside}"
            job.remote = lease.run if (lease := Lease.read(job.folder)) else fresh

    def finish(self) -> list[Result]:
        """Reports on a sweep, and raises unless every job is complete."""
        results = [outcome.result for outcome in self.outcomes]
        if self.is_sweep and results and not any(map(is_detached, self.outcomes)):
            from expkit.report import write_report

            print()
            write_report([self.folder], self.folder)
        errors = [outcome.error for outcome in self.outcomes if outcome.error]
        if errors and not self.is_sweep:
            raise errors[0]
        if errors:
            raise ExpkitError(
                f"{len(errors)} of {len(results)} jobs did not complete. The first: {errors[0]}\n"
                f"To try those again: {resume_command(self.folder)}"
            )
        return results

    @contextlib.contextmanager
    def posted(self, board: RunFolder | None) -> Iterator[None]:
        """Keeps `run.status_dir` in step with the command as a whole."""
        # Where the run is live, this command is about to be refused, and the board is the run's.
        if board is None or self.dry or is_alive(self.folder.store):
            yield
            return
        with contextlib.ExitStack() as stack:
            # Of commands that share a board, the first is watched.
            with contextlib.suppress(InUse):
                stack.enter_context(holding(board.child(POSTER), lambda: None, status_in=board))
            yield from self._post(board)

    def _post(self, board: RunFolder) -> Iterator[None]:
        board.write_status(Status.RUNNING, starting=True)
        status = Status.ERROR
        try:
            yield
            status = Status.COMPLETE
        except BaseException as error:
            ended = overall([outcome.result for outcome in self.outcomes])
            if isinstance(error, KeyboardInterrupt) or (self.outcomes and ended == Status.STOPPED):
                status = Status.STOPPED
            raise
        finally:
            board.write_status(status)


def board_of(config: Config) -> RunFolder | None:
    return RunFolder.at(config.run.status_dir, config.storage) if config.run.status_dir else None


def _run_alone(job: Job, stop: Stop, display: Display) -> Outcome:
    if not job.finished:
        return run_party([job], stop, display)[0]
    display.say("\n".join(["This run is already complete.", *summary(job.finished, job.config)]))
    return as_finished(job.finished, job.config)


def _check_detaching(jobs: list[Job]) -> None:
    waiting = parties(jobs)
    detaching = [party for party in waiting if party[0].config.hardware.detach]
    if detaching and len(detaching) < len(waiting):
        raise InputError("Only some of these jobs have hardware.detach; set it for all or none.")
    if detaching and len(waiting) > jobs[0].config.sweep.parallel:
        raise InputError(
            f"This sweep's waiting jobs need the launcher. To detach, set sweep.parallel="
            f"{len(waiting)} to start all at once, or hardware.share_machine=true."
        )


def _show_plan(jobs: list[Job], rented: list[list[Job]], display: Display) -> None:
    if len(jobs) == 1 and not rented:
        display.say(yaml.safe_dump(conceal("", to_tree(jobs[0].config)), sort_keys=False))
    for job in jobs:
        overrides = " ".join(each.lstrip("+") for each in job.origin.overrides)
        state = "is already complete" if job.finished else "would run"
        display.say(f"{job.folder.url} {state}: {overrides}")
        if not job.config.hardware.cloud and (chosen := choices(job.request, job.config)):
            display.say(f"  auto: {chosen}")
        for line in job.config.task.describe(job.config):
            display.say(f"  {line}")
    if rented:
        from expkit_launchers.cloud.order import show_requests

        show_requests(rented, display)
    display.say("All checks passed. Nothing was started.")
