"""What every task has in common, and what each must say for itself."""

from dataclasses import dataclass
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn

from expkit.config.augment import AugmentConfig
from expkit.config.dataset import DatasetConfig
from expkit.config.model import ModelConfig
from expkit.config.optimization import OptimizerConfig, ScheduleConfig
from expkit.config.tasks import TaskConfig
from expkit.data.batches import Batch, View
from expkit.data.index import Index
from expkit.runs.timeline import Timeline
from expkit.tasks.optimizing import build_optimizer, learning_rate

Sums = dict[str, Tensor]


@dataclass
class Setup:
    """What a task is built from. It replaces each `auto` that it decides, for the record."""

    seed: int
    task: TaskConfig
    model: ModelConfig
    dataset: DatasetConfig
    augment: AugmentConfig
    optimizer: OptimizerConfig
    schedule: ScheduleConfig
    classes: list[str]
    indexes: dict[str, Index]  # the splits in use
    timeline: Timeline | None  # None when nothing is trained


class Task(LightningModule):
    """A task reports sums over a batch's samples, so that any split of a batch adds up alike.

    Its networks are its direct children, and it calls them as functions; strategies wrap those.
    """

    network_name = "model"  # the child that `export` writes and `model.init_from` fills

    def __init__(self, given: Setup) -> None:
        super().__init__()
        self.given = given

    @property
    def network(self) -> nn.Module:
        return self.get_submodule(self.network_name)

    def view(self, training: bool) -> View:
        raise NotImplementedError

    def training_sums(self, batch: Batch) -> Sums:
        """`loss`, and any other figure to log, each times `batch["weights"]` and summed."""
        raise NotImplementedError

    def evaluation_sums(self, batch: Batch) -> Sums:
        """Like `training_sums`. A sum may have any shape, if `summarise` knows it."""
        raise NotImplementedError

    def summarise(self, sums: Sums, samples: int) -> dict[str, float]:
        """The metrics, from `evaluation_sums` added over all batches and ranks."""
        return {name: total.item() / samples for name, total in sums.items()}

    def preprocessing(self) -> dict[str, Any]:
        """What a user of the exported network must do to its input."""
        return {}

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        sums = self.training_sums(batch)
        detached = {name: total.detach() for name, total in sums.items()}
        return {"loss": sums["loss"] / len(batch.ticket.ids), "sums": detached}

    def validation_step(self, batch: Batch, batch_idx: int) -> Sums:
        return self.evaluation_sums(batch)

    def transfer_batch_to_device(
        self, batch: Batch, device: torch.device, dataloader_idx: int
    ) -> Batch:
        return batch.map(lambda tensor: tensor.to(device, non_blocking=True))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # A fused step unscales fp16 gradients itself, which is too late for clipping.
        scaled = self.trainer.precision == "16-mixed" and self.trainer.gradient_clip_val
        return build_optimizer(self.given.optimizer, self, may_fuse=not scaled)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        given = self.given
        assert given.timeline
        rate = learning_rate(given.schedule, given.optimizer.lr, batch.ticket.step, given.timeline)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = rate

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        # Lightning's own refuses fused optimizers under any mixed precision, bf16 included.
        if not gradient_clip_val:
            return
        parameters = [weight for group in optimizer.param_groups for weight in group["params"]]
        if gradient_clip_algorithm == "value":
            nn.utils.clip_grad_value_(parameters, gradient_clip_val, foreach=False)
        else:
            nn.utils.clip_grad_norm_(parameters, gradient_clip_val, foreach=True)
