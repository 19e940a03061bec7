"""What every task has in common, and what each must say for itself."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, nn

from expkit.config.augment import AugmentConfig
from expkit.config.dataset import DatasetConfig
from expkit.config.model import ModelConfig
from expkit.config.optimization import OptimizerConfig, ScheduleConfig
from expkit.config.tasks import TaskConfig
from expkit.data.batches import Batch, Source, View
from expkit.data.index import Index
from expkit.data.transfer import to_device
from expkit.errors import InputError
from expkit.models.timm_folder import write_timm_config
from expkit.runs.timeline import Timeline
from expkit.storage.store import Store
from expkit.tasks.logged import Logged
from expkit.tasks.optimizing import build_optimizer, learning_rate

Sums = dict[str, Tensor]
Columns = dict[str, list[Any]]  # of a table, by heading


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
    batch_size: int = 0  # the global batch
    store: Store | None = None  # the data set's


class Task(LightningModule):
    """A task reports sums over a batch's samples, so that any split of a batch adds up alike.

    Its networks are its direct children, and it calls them as functions; strategies wrap those.
    """

    network_name = "model"  # the child that `export` writes and `model.init_from` fills
    # The key that each entry of `preprocessing` sets when a checkpoint is used.
    preprocessing_keys: ClassVar[Mapping[str, str]] = {
        "image_size": "dataset.image_size",
        "crop_share": "augment.eval_crop",
        "interpolation": "augment.interpolation",
        "mean": "model.mean",
        "std": "model.std",
    }
    onnx_axes: ClassVar[tuple[str, ...]] = ("batch",)  # each input's first axes, of any length
    onnx_output = "logits"
    has_head = True  # whether the network ends in a layer that belongs to the classes

    def __init__(self, given: Setup) -> None:
        super().__init__()
        self.given = given
        # Under `expkit evaluate` alone: what `evaluation_sums` counts here goes to `details`.
        self.counts: Counter[Any] | None = None
        # Under `expkit predict` alone: how many answers are wanted, where there is a choice.
        self.top = 0
        self.split = "val"  # the one being scored
        self.monitor: str | None = None  # where the data rules out the task's usual monitor
        self.reference: str | None = None  # a split that `remember` sees before each evaluation
        self.scheduled: dict[str, float] = {}  # this step's settings, which are logged beside lr
        self.logged = Logged()

    @property
    def network(self) -> nn.Module:
        return self.get_submodule(self.network_name)

    @property
    def peak_rate(self) -> float:
        return self.given.optimizer.lr

    @property
    def predicting(self) -> bool:
        """Whether the samples are new inputs, for a `view` that must treat those differently."""
        return self.top > 0

    def compiled_parts(self) -> Iterable[nn.Module]:
        return self.children()

    def weights_loaded(self) -> None:
        """Called once `model.init_from` has filled the network."""

    def view(self, training: bool) -> View | Source:
        raise NotImplementedError

    def training_sums(self, batch: Batch) -> Sums:
        """`loss`, and any other figure to log, each times `batch["weights"]` and summed."""
        raise NotImplementedError

    def evaluation_sums(self, batch: Batch) -> Sums:
        """Like `training_sums`. A sum may have any shape, if `summarise` knows it."""
        raise NotImplementedError

    def remember(self, batch: Batch) -> None:
        """Takes each of this rank's batches of the split `reference`, in the evaluation view."""

    def after_batch(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        """Like `on_train_batch_end`, but before any validation or checkpoint."""

    def logged_name(self, name: str) -> str:
        """Under which name a figure that is logged in an evaluation is reported."""
        return name if self.split == "val" else f"{self.split}/{name}"

    def log(self, name: str, value: Any, *unused: Any, **options: Any) -> None:
        """The figure goes to the run's records, as its mean over samples and ranks."""
        if (reduce := options.get("reduce_fx", "mean")) not in ("mean", torch.mean):
            raise InputError(
                f"self.log({name!r}) takes the mean, not reduce_fx={reduce}; log a torchmetrics "
                "SumMetric or MaxMetric instead."
            )
        if name not in ("step", "epoch"):  # those columns place the row
            self.logged.add(name, value, self.trainer.training)

    def summarise(self, sums: Sums, samples: int) -> dict[str, float]:
        """The metrics, from `evaluation_sums` added over all batches and ranks."""
        return {name: total.item() / samples for name, total in sums.items()}

    def preprocessing(self) -> dict[str, Any]:
        """What a user of the exported network must do to its input."""
        return {}

    def details(self, counts: Counter[Any]) -> dict[str, Any]:
        """What `evaluate` writes beside the metrics, from `counts` added over all ranks."""
        return {}

    def input_columns(self, index: Index, store: Store, ids: np.ndarray) -> Columns:
        """How `predict`'s rows begin, for the samples `ids`."""
        return {"key": list(index.keys.take(ids))}

    def predictions(self, batch: Batch) -> Columns:
        """How they go on: a value for each slot of the batch, empty ones included."""
        raise InputError(f"task={self.given.task.name} has nothing to predict.")

    def export_extras(self, folder: Path) -> None:
        """Writes what the network's own library needs beside model.safetensors."""
        given = self.given
        write_timm_config(folder, self.network, given.model, given.classes, self.preprocessing())

    def onnx_inputs(self) -> dict[str, Tensor]:
        """Examples of the network's arguments, in order. Each of `onnx_axes` is 2 or longer."""
        if not (size := self.preprocessing().get("image_size")):
            raise InputError(f"task={self.given.task.name} has no ONNX form; use safetensors.")
        return {"images": torch.zeros(2, 3, size, size)}

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        sums = self.training_sums(batch)
        detached = {name: total.detach() for name, total in sums.items()}
        return {"loss": sums["loss"] / len(batch.ticket.ids), "sums": detached}

    def validation_step(self, batch: Batch, batch_idx: int) -> Sums:
        return self.evaluation_sums(batch)

    def predict_step(self, batch: Batch, batch_idx: int) -> Columns:
        return self.predictions(batch)

    def transfer_batch_to_device(
        self, batch: Batch, device: torch.device, dataloader_idx: int
    ) -> Batch:
        moved = to_device(batch, device)
        if batch.own is not None:
            moved.own = super().transfer_batch_to_device(batch.own, device, dataloader_idx)
        return moved

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # A fused step unscales fp16 gradients itself, which is too late for clipping. And where
        # the scaler skips the first step, fused SGD goes on with uninitialised momentum.
        optimizer = self.given.optimizer
        unsafe = self.trainer.gradient_clip_val or "Adam" not in optimizer._target_
        scaled = self.trainer.precision == "16-mixed"
        return build_optimizer(optimizer, self, may_fuse=not (scaled and unsafe))

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        given = self.given
        assert given.timeline
        rate = learning_rate(given.schedule, self.peak_rate, batch.ticket.step, given.timeline)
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
            together = parameters[0].device.type != "xla"  # which has no multi-tensor kernels
            nn.utils.clip_grad_norm_(parameters, gradient_clip_val, foreach=together)
