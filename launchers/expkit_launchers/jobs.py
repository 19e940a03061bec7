"""A job, and the checks that it passes before anything starts."""

import copy
import math
import os
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from expkit.config.changes import LENGTH, MAY_CHANGE, among, differences
from expkit.config.devices import device_count
from expkit.config.expectations import bounds_of
from expkit.config.machine import Machine
from expkit.config.optimization import DEFAULT_EPOCHS, TrainerConfig
from expkit.config.schema import Config, Tree, from_tree, leaves, to_tree
from expkit.config.secrets import HIDDEN, conceal
from expkit.config.settle import settle
from expkit.config.tasks.command import CommandConfig
from expkit.errors import InputError
from expkit.runs import checkpoints
from expkit.runs.folder import CONFIG, METRICS, REQUEST, RESULT, RunFolder
from expkit.runs.lease import has_launcher, is_awaited, original
from expkit.runs.progress import Progress
from expkit.runs.provenance import RENTED
from expkit.runs.result import Result, Status
from expkit.runs.sweep import MANIFEST
from expkit.runs.writer import is_alive
from expkit.storage.opening import check_storage
from expkit.storage.places import is_url, plain

if TYPE_CHECKING:
    from expkit_launchers.cloud.bundle import Bundle

_LENGTHS = ("trainer.max_epochs", "trainer.max_steps")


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
    cold: bool = False  # it must not gain from what other jobs have cached
    notes: list[str] = field(default_factory=list)  # for the user, as it starts
    remote: str | None = None  # its folder in the bucket, if its own only collects from there
    code: "Bundle | None" = None  # for a rented machine


def is_command(config: Config) -> bool:
    return isinstance(config.task, CommandConfig)


def is_offline(request: Config) -> bool:
    """A cloud job's dry run needs no network, and so doesn't look into any bucket."""
    return bool(request.run.dry and request.hardware.cloud)


def check(request: Config, machine: Machine) -> Config:
    """Everything that can be checked without the run's folder."""
    if request.hardware.cloud:
        from expkit_launchers.cloud.checks import check_cloud

        check_cloud(request)
    elif request.hardware.detach and RENTED not in os.environ:
        raise InputError("hardware.detach is for cloud hardware; here, use nohup or tmux.")
    if is_command(request):
        return _settle_command(request)
    config = settle(request, _host(request, machine))
    if not request.hardware.cloud:
        check_storage(config.storage, config.dataset.path, bool(config.dataset.maker))
    return config


def _host(request: Config, machine: Machine) -> Machine:
    if not request.hardware.cloud:
        return machine
    from expkit_launchers.cloud.checks import described

    return described(request)


def _settle_command(request: Config) -> Config:
    """It has no model, data or devices to settle."""
    hardware = request.hardware
    if hardware.nodes > 1 and not hardware.cloud:
        raise InputError(
            "task=command runs on several hosts only in the cloud; set hardware.nodes=1."
        )
    request.task.check(request)
    bounds_of(request.run.expect)
    return copy.deepcopy(request)


def plan(request: Config, origin: Origin, machine: Machine) -> Job:
    """A job that starts in `run.dir`, or continues there. Changes nothing."""
    assert request.run.dir
    folder = RunFolder.at(request.run.dir, request.storage)
    if is_offline(request) and folder.store.remote:
        return Job(request, check(request, machine), folder, origin)
    source = folder if is_offline(request) else original(folder)
    asked, ran = source.read_tree(REQUEST), source.read_tree(CONFIG)
    if asked is None:
        _check_unused(folder)
    result, last = source.result(), checkpoints.latest(source)
    if RENTED not in os.environ and not is_offline(request):
        _check_not_away(request, folder, source, has_checkpoints=bool(last))
    stillborn = source.written_status() == Status.ERROR and not (last or (result and result.steps))
    if not last:
        _check_initial_weights(request)
    if asked is None or ran is None or stillborn:
        return Job(request, check(request, machine), folder, origin)
    changes = _changes(asked, ran, request)
    unused = () if last and last.header.progress.monitor.best is not None else ("run.monitor*",)
    free = MAY_CHANGE + (() if result and result.status == Status.COMPLETE else unused)
    if refused := {key: pair for key, pair in changes.items() if not among(key, free)}:
        listed = "".join(f"\n  {key}: {old} -> {new}" for key, (old, new) in refused.items())
        raise InputError(
            f"{folder.url} holds a run with other settings:{listed}\n"
            "Restore them to continue it, or choose another run.dir."
        )
    config = check(on_batch(request, ran["data"]["batch_size"], machine), machine)
    if last:
        _check_not_shorter(config.trainer, last.header.progress)
    finished = result and result.status == Status.COMPLETE
    if finished and any(among(key, LENGTH) for key in changes):
        finished = False
    job = Job(request, config, folder, origin, result if finished else None)
    if last and config.schedule.name in ("linear", "cosine") and changes.keys() & set(_LENGTHS):
        job.notes.append(
            f"The length has changed, so the rate now follows the {config.schedule.name} schedule "
            "of a run that had the new length from the start."
        )
    return job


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


def on_batch(request: Config, batch_size: int, machine: Machine) -> Config:
    """The first start fixed the global batch; `device_batch_size` now only bounds micro-batches."""
    request = copy.deepcopy(request)
    data = request.data
    if data.device_batch_size:
        at_once = data.device_batch_size * device_count(settle(request, _host(request, machine)))
        if batch_size % at_once == 0:
            request.trainer.accumulate_grad_batches = batch_size // at_once
    data.batch_size, data.device_batch_size = batch_size, None
    return request


def _check_not_away(
    request: Config, folder: RunFolder, source: RunFolder, has_checkpoints: bool
) -> None:
    rented = request.hardware.cloud or source is not folder
    if has_launcher(source) or is_awaited(source) or (rented and is_alive(source.store)):
        raise InputError(
            f"{folder.url} is in use by a job that is queued or running. "
            "Wait for it, end it with `expkit stop`, or choose another run.dir."
        )
    if source is not folder and not request.hardware.cloud:
        kept = "checkpoints" if has_checkpoints else "records"
        raise InputError(
            f"The {kept} of {folder.url} are in {source.url}; resume that to continue it here."
        )


def _check_initial_weights(request: Config) -> None:
    source = request.model.init_from
    if source and not is_url(source) and not os.path.exists(plain(source)):
        raise InputError(f"model.init_from={source} does not exist; give a run's folder or a file.")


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
    ours = {CONFIG, METRICS, RESULT, f"{checkpoints.FOLDER}/", "index/", "trace/"}
    if taken := ours.intersection(names):
        raise InputError(
            f"{folder.url} holds {min(taken)}, which is not from an expkit run and would be "
            "overwritten; choose another run.dir."
        )
