"""Builds a rank's task and trainer, beside its loaders."""

import itertools
import shutil
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import Logger

from expkit import seeds, targets
from expkit.config.fields import AUTO
from expkit.data.index import Index
from expkit.data.loader import Loader
from expkit.data.order import MASKED, Ticket, evaluation_tickets
from expkit.data.seeding import reseed
from expkit.errors import InputError
from expkit.models.parts import size_of
from expkit.runs.timeline import Timeline, portion
from expkit.tasks.base import Setup, Task
from expkit.training.feeding import Feeding
from expkit.training.trainers import build_trainer

STEPS_WORTH_COMPILING = 5000  # it takes a minute or two


def task_class(target: str) -> type[Task]:
    found = targets.locate(target, "task")
    if not (isinstance(found, type) and issubclass(found, Task)):
        raise InputError(
            f"task._target_={target} is no subclass of expkit.tasks.base.Task. "
            f"For a LightningModule, use task=lightning model._target_={target}."
        )
    return found


class Assembly(Feeding):
    def task(
        self,
        timeline: Timeline | None = None,
        classes: list[str] | None = None,
        indexes: dict[str, Index] | None = None,
    ) -> Task:
        config = self.config
        indexes = self.indexes if indexes is None else indexes
        given = Setup(
            config.seed,
            config.task,
            config.model,
            config.dataset,
            config.augment,
            config.optimizer,
            config.schedule,
            self.indexes["train"].classes if classes is None else classes,
            indexes,
            timeline,
            config.data.batch_size,
            self._assignment.store,
        )
        task_class(config.task._target_)
        reseed(seeds.derive(config.seed, "weights"), self.team.device)
        task = targets.call(config.task._target_, "task", given, args=config.task.args)
        own_steps = (
            type(child).training_step is not LightningModule.training_step
            for child in task.children()
            if isinstance(child, LightningModule)
        )
        if any(own_steps):
            raise InputError(
                f"task={config.task.name} would ignore the training_step of "
                f"{config.model._target_}; use task=lightning."
            )
        self._compile(task, timeline)
        return task

    def _compile(self, task: Task, timeline: Timeline | None) -> None:
        hardware = self.config.hardware
        if hardware.compile == AUTO:
            long = timeline is not None and timeline.total_steps >= STEPS_WORTH_COMPILING
            hardware.compile = long and shutil.which("gcc") is not None  # Triton builds with it
            if hardware.compile:
                torch._dynamo.config.suppress_errors = True  # what fails to compile runs as it is
        if hardware.compile:
            for network in filter(size_of, task.compiled_parts()):
                network.compile()  # in place, so that no tensor's name changes

    def reference_loader(
        self, task: Task, passes: int = 1, limit: int | float = 1.0
    ) -> Loader | None:
        """A `limit` takes samples at even intervals, since the first ones may all be one class."""
        if task.reference is None:
            return None
        team, size = self.team, int(self.config.data.eval_batch_size)
        whole, at_once = len(self.indexes[task.reference]), size * team.world
        count = min(whole, portion(limit, -(-whole // at_once)) * at_once)
        tickets = [
            Ticket(np.where(ids == MASKED, MASKED, ids * whole // count), fetch * whole // count)
            for ids, fetch, *_ in evaluation_tickets(count, size, team.rank, team.world)
        ]
        stream = partial(itertools.chain, *[tickets] * passes)
        # The decoded cache has one place for each sample, which the training view takes.
        loader = self.loader(self._supply(task.reference, stream, len(tickets), reused=False), task)
        loader.start()
        return loader

    def trainer(
        self, callbacks: Sequence[Callback], loggers: Sequence[Logger] = (), **arguments: Any
    ) -> Trainer:
        return build_trainer(self.config, self.team, callbacks, loggers, **arguments)
