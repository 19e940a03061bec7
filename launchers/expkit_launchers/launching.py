"""From typed requests to outcomes: the one way in for every launcher plugin and command."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import yaml

from expkit.config.machine import this_machine
from expkit.config.schema import Config, to_tree
from expkit.config.secrets import conceal
from expkit.errors import ExpkitError
from expkit.runs.folder import RunFolder
from expkit.runs.result import Result, Status
from expkit_launchers.display import Display, choices, summary
from expkit_launchers.jobs import Job, plan
from expkit_launchers.local import Outcome, resume_command, run_job
from expkit_launchers.stopping import Stop
from expkit_launchers.sweeps import Asked, Sweep, overall


@dataclass
class Launch:
    """One command's jobs. A search calls `run` again for each batch of trials."""

    folder: RunFolder
    is_sweep: bool
    dry: bool = False
    in_place: bool = False  # each request already names its job's folder
    outcomes: list[Outcome] = field(default_factory=list)

    def run(self, asked: list[Asked]) -> list[Outcome]:
        self.is_sweep |= len(asked) > 1
        display = Display(progress=asked[0][0].trainer.enable_progress_bar)
        if self.is_sweep:
            sweep = Sweep(self.folder, asked, self.in_place)
            jobs = list(sweep.jobs.values())
        else:
            jobs = [plan(*asked[0], this_machine())]
        if self.dry:
            _show_plan(jobs, display)
            return []
        if not self.outcomes and not all(job.finished for job in jobs):
            display.say(f"If this is interrupted, continue with: {resume_command(self.folder)}")
        with Stop().on_signals() as stop:
            outcomes = sweep.run(stop) if self.is_sweep else [_run_alone(jobs[0], stop, display)]
        self.outcomes += outcomes
        if stop.requests and self.is_sweep and any(outcome.error for outcome in outcomes):
            raise ExpkitError(f"Stopped. To continue: {resume_command(self.folder)}")
        return outcomes

    def finish(self) -> list[Result]:
        """Reports on a sweep, and raises unless every job is complete."""
        results = [outcome.result for outcome in self.outcomes]
        if self.is_sweep and results:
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
        if board is None or self.dry:
            yield
            return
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
        return run_job(job, stop, display)
    display.say("\n".join(["This run is already complete.", *summary(job.finished, job.config)]))
    return Outcome(job.finished)


def _show_plan(jobs: list[Job], display: Display) -> None:
    if len(jobs) == 1:
        display.say(yaml.safe_dump(conceal("", to_tree(jobs[0].config)), sort_keys=False))
    for job in jobs:
        overrides = " ".join(each.lstrip("+") for each in job.origin.overrides)
        state = "is already complete" if job.finished else "would run"
        display.say(f"{job.folder.url} {state}: {overrides}")
        display.say(f"  auto: {choices(job.request, job.config)}")
        for line in job.config.task.describe(job.config):
            display.say(f"  {line}")
    display.say("All checks passed. Nothing was started.")
