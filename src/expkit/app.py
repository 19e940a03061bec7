"""The Hydra application behind `train.py`, `expkit train` and `expkit.train`."""

import contextlib
import math
import secrets
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig

from expkit.config import overrides as grammar
from expkit.config.composing import Composer, plain_errors, typed
from expkit.config.hydra_keys import asks_for_multirun, folder_of, is_ours
from expkit.config.machine import this_machine
from expkit.config.schema import Config
from expkit.config.settle import monitor_of
from expkit.errors import ExpkitError, InputError
from expkit.runs.folder import RunFolder
from expkit.runs.journal import local_path
from expkit.runs.result import Result, Status
from expkit.runs.writer import is_alive
from expkit_launchers.cluster.follower import Follower
from expkit_launchers.cluster.joining import joined
from expkit_launchers.cluster.places import place_of
from expkit_launchers.display import Display
from expkit_launchers.jobs import Origin, check
from expkit_launchers.launching import Launch, board_of
from expkit_launchers.local import Outcome
from expkit_launchers.stopping import Stop

_BOARD_KEYS = ("run.status_dir", "run.dry", "storage.endpoint", "storage.anonymous")


def train(composer: Composer, overrides: Sequence[str], multirun: bool) -> list[Result]:
    try:
        app = _App(composer, composer.tidy(overrides), multirun)
        if place_of(app.common.hardware) and not app.jobs.is_sweep:
            check(app.common, this_machine())  # so that no host waits for one that has given up
    except InputError:
        _post_error(composer, overrides)
        raise
    with contextlib.nullcontext() if app.jobs.dry else joined(app.common) as role:
        if isinstance(role, Follower):
            with Stop().on_signals() as stop:
                return role.serve(stop, Display())
        with app.jobs.posted(board_of(app.common)):
            return app.run()


def fresh_folder() -> str:
    """The random part keeps runs of the same second apart."""
    return time.strftime(f"outputs/%Y-%m-%d/%H-%M-%S-{secrets.token_hex(3)}")


def post_refusal(board: RunFolder, run: RunFolder | None) -> None:
    """Tells pollers that a command could not start, unless the board is a live run's."""
    if not (run and is_alive(run.store)):
        board.write_status(Status.ERROR, starting=True)


class _Planned(Exception):
    """Ends a dry search after its first trials, since it would go on from their scores."""


class _App:
    """Hydra's task function, and what expkit's plugins call."""

    def __init__(self, composer: Composer, overrides: list[str], multirun: bool) -> None:
        self._composer, self._overrides = composer, overrides
        command = ["expkit", "train", *(it.lstrip("+") for it in overrides), *["-m"] * multirun]
        self._origin = Origin(command, [], composer.config_dir)
        composed = composer.compose(overrides)
        self.common = typed(composed)
        self._sweeper, self._launcher = composed.hydra.sweeper, composed.hydra.launcher
        for override in filter(grammar.is_sweep, overrides):
            if grammar.key_of(override) in ("run.dir", "run.dry", "run.status_dir"):
                grammar.value_of(override)
        multirun = multirun or asks_for_multirun(composed)
        named = self.common.run.dir or folder_of(composed, multirun)
        folder = RunFolder.at(named or fresh_folder(), self.common.storage)
        self._foreign = not (is_ours(self._sweeper) and is_ours(self._launcher))
        many = multirun or self._foreign or bool(self.common.sweep.blocks)
        self.jobs = Launch(folder, many, self.common.run.dry)

    def run(self) -> list[Result]:
        # Other plugins write files of their own. A cluster's must be where its nodes can see them.
        shared = None if is_ours(self._launcher) else local_path(self.jobs.folder.store)
        with contextlib.ExitStack() as stack, plain_errors(), contextlib.suppress(_Planned):
            extra = []
            if self._foreign:
                place = shared or stack.enter_context(tempfile.TemporaryDirectory())
                extra.append(f"hydra.sweep.dir={grammar.quoted(str(place))}")
            given = [grammar.key_of(override) for override in self._overrides]
            if "direction" in self._sweeper and "hydra.sweeper.direction" not in given:
                extra.append(f"hydra.sweeper.direction={monitor_of(self.common)[1]}imize")
            if "seed" in self._sweeper.get("sampler", {}) and self._sweeper.sampler.seed is None:
                # The same command then asks for the same trials, and finds them done.
                extra.append(f"hydra.sweeper.sampler.seed={self.common.seed % 2**32}")
            if self._foreign and is_ours(self._launcher) and not self.jobs.dry:
                stack.enter_context(self.jobs.searching())
            self._composer.hydra.multirun(
                self._composer.config_name, self, [*self._overrides, *extra], False
            )
        if not is_ours(self._launcher):
            self._collect()
        return self.jobs.finish()

    def expand(self, params: list[str], overrides: list[str]) -> list[list[str]]:
        composer = self._composer
        jobs = grammar.expand(
            self.common.sweep.blocks, composer.tidy(params) + overrides, composer.options
        )
        if is_ours(self._launcher):
            return jobs
        for job in jobs:
            check(self._ask(job)[0], this_machine())
        return [] if self.jobs.dry else jobs

    def launch(self, jobs: Sequence[Sequence[str]]) -> list[JobReturn]:
        asked = [self._ask(self._composer.tidy(job)) for job in jobs]
        outcomes = self.jobs.run(asked)
        if self.jobs.dry and self._foreign:
            raise _Planned
        return [
            JobReturn(job, status=JobStatus.COMPLETED, _return_value=_score(outcome, request))
            for job, outcome, (request, _) in zip(jobs, outcomes, asked, strict=False)
        ]

    def __call__(self, config: DictConfig) -> float:
        """Runs one job, where another launcher has placed it."""
        hydra = HydraConfig.get()
        folder = self.jobs.folder.child(str(hydra.job.num))
        origin = replace(self._origin, overrides=list(hydra.overrides.task))
        request = _placed(typed(config), folder)
        return _score(Launch(folder, False).run([(request, origin)])[0], request)

    def __getstate__(self) -> dict[str, Any]:
        return {"jobs": self.jobs, "_origin": self._origin}

    def _ask(self, overrides: Sequence[str]) -> tuple[Config, Origin]:
        unchanged = list(overrides) == self._overrides
        request = self.common if unchanged else typed(self._composer.compose(overrides))
        if place_of(request.hardware) != place_of(self.common.hardware):
            raise InputError("All jobs of a sweep run on the same hosts; give one hardware.nodes.")
        return _placed(request, self.jobs.folder), replace(self._origin, overrides=list(overrides))

    def _collect(self) -> None:
        folder = self.jobs.folder
        numbers = sorted(int(name[:-1]) for name in folder.names() if name[:-1].isdigit())
        for result in filter(None, (folder.child(str(number)).result() for number in numbers)):
            failed = result.status != Status.COMPLETE
            error = ExpkitError(result.error or result.status) if failed else None
            self.jobs.outcomes.append(Outcome(result, error))


def _placed(request: Config, folder: RunFolder) -> Config:
    return replace(request, run=replace(request.run, dir=folder.url))


def _score(outcome: Outcome, request: Config) -> float:
    """What a search optimises. A job that failed is the worst, so that the search goes on."""
    (name, mode), result = monitor_of(request), outcome.result
    best = result.metrics.get(name) if result.monitor.best is None else result.monitor.best
    if outcome.error or best is None:
        return math.inf if mode == "min" else -math.inf
    return best


def _post_error(composer: Composer, overrides: Sequence[str]) -> None:
    """The config is wrong, but may still say where pollers look."""
    for more in (("run.dir", "experiment"), ("experiment",), ()):  # any of these may be the fault
        keys = (*_BOARD_KEYS, *more)
        with contextlib.suppress(ExpkitError):
            config = composer.config([it for it in overrides if grammar.key_of(it) in keys])
            if not config.run.dry and (board := board_of(config)):
                place = config.run.dir
                post_refusal(board, RunFolder.at(place, config.storage) if place else None)
            return
