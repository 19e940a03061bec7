"""A job, and the checks that it passes before anything starts."""

import copy
import math
import re
from dataclasses import dataclass, field
from typing import Any

from expkit.config.changes import LENGTH, MAY_CHANGE, among, differences
from expkit.config.machine import Machine
from expkit.config.optimization import DEFAULT_EPOCHS, TrainerConfig
from expkit.config.schema import Config, Tree, from_tree, leaves, to_tree
from expkit.config.secrets import HIDDEN, conceal
from expkit.config.settle import settle, world_size
from expkit.errors import InputError
from expkit.runs import checkpoints
from expkit.runs.folder import CONFIG, METRICS, REQUEST, RESULT, RunFolder
from expkit.runs.progress import Progress
from expkit.runs.result import Result, Status
from expkit.runs.sweep import MANIFEST
from expkit.storage.opening import check_storage


@dataclass(frozen=True)
class Origin:
    """How a job was asked for."""

    command: list[str] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    config_dir: str | None = None


@dataclass
class Job:
    request: Config
    config: Config  # settled for the machine
    folder: RunFolder
    origin: Origin
    finished: Result | None = None  # if it has nothing left to do
    cold: bool = False  # must not gain from what other jobs have cached


def check(request: Config, machine: Machine) -> Config:
    """Everything that can be checked without the run's folder."""
    config = settle(request, machine)
    check_storage(config.storage, config.dataset.path, bool(config.dataset.maker))
    return config


def plan(request: Config, origin: Origin, machine: Machine) -> Job:
    """A job that starts in `run.dir`, or continues there. Changes nothing."""
    assert request.run.dir
    folder = RunFolder.at(request.run.dir, request.storage)
    asked, ran = folder.read_tree(REQUEST), folder.read_tree(CONFIG)
    if asked is None:
        _check_unused(folder)
    result, last = folder.result(), checkpoints.latest(folder)
    stillborn = folder.written_status() == Status.ERROR and not (last or (result and result.steps))
    if asked is None or ran is None or stillborn:
        return Job(request, check(request, machine), folder, origin)
    changes = _changes(asked, ran, request)
    if refused := {key: pair for key, pair in changes.items() if not among(key, MAY_CHANGE)}:
        listed = "".join(f"\n  {key}: {old} -> {new}" for key, (old, new) in refused.items())
        raise InputError(
            f"{folder.url} holds a run with other settings:{listed}\n"
            "Restore them to continue it, or choose another run.dir."
        )
    config = check(_on_batch(request, ran["data"]["batch_size"], machine), machine)
    if last:
        _check_not_shorter(config.trainer, last.header.progress)
    finished = result and result.status == Status.COMPLETE
    if finished and any(among(key, LENGTH) for key in changes):
        finished = False
    return Job(request, config, folder, origin, result if finished else None)


def comparable(tree: Tree) -> Tree:
    """With today's defaults for absent keys, and with secrets all alike."""

    def blank(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: blank(item) for name, item in value.items()}
        return re.sub(r"\$\{oc\.env:\w+}", HIDDEN, value) if isinstance(value, str) else value

    return blank(conceal("", to_tree(from_tree(tree))))


def _changes(asked: Tree, ran: Tree, request: Config) -> dict[str, tuple[Any, Any]]:
    chosen = dict(leaves(ran))
    changes = differences(comparable(asked), comparable(to_tree(request)))
    # Spelling out what an `auto` had come to is no change.
    return {key: pair for key, pair in changes.items() if pair[1] != chosen.get(key, pair[0])}


def _on_batch(request: Config, batch_size: int, machine: Machine) -> Config:
    """The first start fixed the global batch; `device_batch_size` now only bounds micro-batches."""
    request = copy.deepcopy(request)
    data = request.data
    if data.device_batch_size:
        at_once = data.device_batch_size * world_size(settle(request, machine))
        if batch_size % at_once == 0:
            request.trainer.accumulate_grad_batches = batch_size // at_once
    data.batch_size, data.device_batch_size = batch_size, None
    return request


def _check_not_shorter(trainer: TrainerConfig, progress: Progress) -> None:
    epochs = trainer.max_epochs or (math.inf if trainer.max_steps else DEFAULT_EPOCHS)
    if progress.step > (trainer.max_steps or math.inf) or len(progress.epochs) > epochs:
        raise InputError(
            f"The run has already done {progress.step} steps in {len(progress.epochs)} epochs, "
            "and cannot be made shorter; raise trainer.max_epochs or trainer.max_steps."
        )


def _check_unused(folder: RunFolder) -> None:
    names = folder.names()
    if MANIFEST in names:
        raise InputError(f"{folder.url} holds a sweep; add -m, or choose another run.dir.")
    if taken := {CONFIG, METRICS, RESULT, f"{checkpoints.FOLDER}/", "index/", "trace/"} & set(
        names
    ):
        raise InputError(
            f"{folder.url} holds {min(taken)}, which is not from an expkit run and would be "
            "overwritten; choose another run.dir."
        )
