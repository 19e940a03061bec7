"""Builds a rank's task and trainer, beside its loaders."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger

from expkit import seeds, targets
from expkit.data.index import Index
from expkit.models.parts import size_of
from expkit.runs.timeline import Timeline
from expkit.tasks.base import Setup, Task
from expkit.training.feeding import Feeding
from expkit.training.trainers import build_trainer


def reseed(seed: int, device: torch.device) -> None:
    # torch.manual_seed would also queue a call, with a stack trace, for each absent device type.
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed >> 32)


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
        )
        reseed(seeds.derive(config.seed, "weights"), self.team.device)
        task = targets.call(config.task._target_, "task", given, args=config.task.args)
        if config.hardware.compile:
            for network in filter(size_of, task.children()):
                network.compile()  # in place, so that no tensor's name changes
        return task

    def trainer(
        self, callbacks: Sequence[Callback], loggers: Sequence[Logger] = (), **arguments: Any
    ) -> Trainer:
        return build_trainer(self.config, self.team, callbacks, loggers, **arguments)
