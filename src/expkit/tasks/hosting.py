"""The user's LightningModule, run as a task: its steps, optimizer, logging and hooks."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule
from torch import Tensor, nn

from expkit.config.tasks.supervised import CUSTOM
from expkit.data.batches import Batch, Source, View
from expkit.data.pictures.views import TrainView
from expkit.errors import InputError
from expkit.models.building import build_network
from expkit.tasks.base import Columns, Setup, Sums, Task
from expkit.tasks.callbacks import accepted
from expkit.tasks.own_data import datasets_of, output_columns
from expkit.tasks.pixels import Pixels
from expkit.tasks.undoing import undone

_LOSS_NAMES = ("val_loss", "val/loss", "test_loss", "test/loss")
# Hooks that the module gets as they come. Those that take a batch are written out below.
_PASSED_ON = """
    prepare_data teardown configure_optimizers lr_scheduler_step
    optimizer_step optimizer_zero_grad backward on_before_backward on_after_backward
    on_before_optimizer_step on_before_zero_grad on_fit_start on_fit_end on_train_start on_train_end
    on_train_epoch_start on_train_epoch_end on_validation_start on_validation_end
    on_validation_epoch_start on_validation_epoch_end on_predict_start on_predict_end
    on_predict_epoch_start on_predict_epoch_end
"""


class _Steps(nn.Module):
    """Makes a whole step one call, around which a strategy can gather the module's weights."""

    def __init__(self, module: LightningModule) -> None:
        super().__init__()
        self.own = module

    def forward(self, step: str, batch: Any, batch_idx: int) -> Any:
        method = getattr(self.own, step)
        takes_index = len(inspect.signature(method).parameters) > 1
        return method(batch, batch_idx) if takes_index else method(batch)


class Host(Task):
    network_name = "steps.own"

    def __init__(self, given: Setup) -> None:
        super().__init__(given)
        self._on_pictures = given.dataset.kind != CUSTOM
        sizes = {"image_size": given.dataset.image_size} if self._on_pictures else {}
        if classes := given.dataset.num_classes or len(given.classes):
            sizes["num_classes"] = classes
        module = _checked(build_network(given.model, **sizes), given.model._target_)
        module.log = self.log  # type: ignore[method-assign]
        self.steps = _Steps(module)
        self.has_head = bool(given.classes)
        if self._on_pictures:
            self.pixels = Pixels(given, module)
        else:
            self._datasets = datasets_of(given, scores=_overrides(module, "validation_step"))
        if not _overrides(module, "validation_step"):
            self.monitor = "train/loss"
        self._batch: Any = None  # the module's, in the step under way
        self._outputs: Any = None

    @property
    def module(self) -> Any:
        return self.steps.own

    def __getattr__(self, name: str) -> Any:
        """Callbacks are handed the task, and look in it for the module's attributes."""
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_") or "steps" not in self._modules:
                raise
            return getattr(self.module, name)

    def compiled_parts(self) -> Iterable[nn.Module]:
        return self.module.children()

    def view(self, training: bool) -> View | Source:
        if not self._on_pictures:
            return self._datasets
        given = self.given
        return (
            TrainView(given.dataset.image_size, given.augment)
            if training
            else self.pixels.eval_view
        )

    def preprocessing(self) -> dict[str, Any]:
        return self.pixels.description if self._on_pictures else {}

    def export_extras(self, folder: Path) -> None:
        """The module's class is the user's, and the weights are all that it needs."""

    def setup(self, stage: str) -> None:
        self.module.trainer = self.trainer
        self.module.setup(stage)

    def configure_callbacks(self) -> list[Callback]:
        own = self.module.configure_callbacks() or []
        return accepted(own if isinstance(own, Sequence) else [own], "configure_callbacks")

    def transfer_batch_to_device(
        self, batch: Batch, device: torch.device, dataloader_idx: int
    ) -> Batch:
        module, own = self.module, batch.own
        batch = super().transfer_batch_to_device(replace(batch, own=None), device, dataloader_idx)
        if self._on_pictures:
            whole = batch.samples in (0, len(batch.ticket.ids))
            kept = slice(batch.samples or 1) if whole else batch["weights"] > 0
            own = [self.pixels(batch["images"][kept]), batch["labels"][kept]]
        own = module.on_before_batch_transfer(own, dataloader_idx)
        batch.own = module.transfer_batch_to_device(own, device, dataloader_idx)
        return batch

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        self._batch = self.module.on_after_batch_transfer(batch.own, 0)  # now that it is seeded
        if self.module.on_train_batch_start(self._batch, batch_idx) == -1:
            raise InputError("An epoch cannot be cut short; set trainer.limit_train_batches.")

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        outputs = self.steps("training_step", self._batch, batch_idx)
        outputs = outputs if isinstance(outputs, dict) else {"loss": outputs}
        if not isinstance(loss := outputs.get("loss"), Tensor):
            raise InputError("training_step must return the loss, or a dict that holds `loss`.")
        self._outputs = outputs | {"loss": loss.detach()}
        total = loss * batch.samples
        sums = {"loss": total.detach().reshape(())}
        return outputs | {"loss": total / len(batch.ticket.ids), "sums": sums}

    def after_batch(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        self.module.on_train_batch_end(self._outputs, self._batch, batch_idx)
        self._batch = self._outputs = None

    def validation_step(self, batch: Batch, batch_idx: int) -> Sums:
        step = self._hook_name("validation_step")
        if not _overrides(self.module, step):
            return {}
        # A rank that is out of samples runs a stand-in, since the step may involve the others.
        with nullcontext() if batch.samples else undone(self.module):
            own = self.module.on_after_batch_transfer(batch.own, 0)
            getattr(self.module, self._hook_name("on_validation_batch_start"))(own, batch_idx)
            outputs = self.steps(step, own, batch_idx)
            getattr(self.module, self._hook_name("on_validation_batch_end"))(
                outputs, own, batch_idx
            )
        loss = outputs.get("loss") if isinstance(outputs, dict) else outputs
        return {"loss": loss * batch.samples} if isinstance(loss, Tensor) and not loss.ndim else {}

    def log(self, name: str, value: Any, *unused: Any, **options: Any) -> None:
        super().log(name, value, **options)
        if (
            name in _LOSS_NAMES
            and name != (ours := f"{self.split}/loss")
            and self.trainer.evaluating
        ):
            super().log(ours, value)

    def logged_name(self, name: str) -> str:
        ours = name.startswith(f"{self.split}/")
        return name if ours or self._testing else super().logged_name(name)

    def predict_step(self, batch: Batch, batch_idx: int) -> Columns:
        own = self.module.on_after_batch_transfer(batch.own, 0)
        if isinstance(own, list | tuple) and not _overrides(self.module, "predict_step"):
            own = own[0]  # Lightning's own would hand the target to `forward` too
        return output_columns(self.steps("predict_step", own, batch_idx), batch)

    def configure_gradient_clipping(self, optimizer: Any, *args: Any, **named: Any) -> None:
        if _overrides(self.module, "configure_gradient_clipping"):
            self.module.configure_gradient_clipping(optimizer, *args, **named)
        else:
            super().configure_gradient_clipping(optimizer, *args, **named)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["groups"] = [  # schedulers carry on from the rates in these
            {key: value for key, value in group.items() if key != "params"}
            for group in self.trainer.optimizers[0].param_groups
        ]
        self.module.on_save_checkpoint(checkpoint)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        groups = self.trainer.optimizers[0].param_groups
        for group, saved in zip(groups, checkpoint["groups"], strict=True):
            group.update(saved)
        self.module.on_load_checkpoint(checkpoint)

    @property
    def _testing(self) -> bool:
        return self.split == "test" and _overrides(self.module, "test_step")

    def _hook_name(self, name: str) -> str:
        return name.replace("validation", "test") if self._testing else name


def _passed_on(name: str) -> Callable[..., Any]:
    def hook(self: Host, *args: Any, **named: Any) -> Any:
        return getattr(self.module, self._hook_name(name))(*args, **named)

    return hook


for _name in _PASSED_ON.split():
    setattr(Host, _name, _passed_on(_name))


def _overrides(module: LightningModule, name: str) -> bool:
    return getattr(type(module), name) is not getattr(LightningModule, name)


def _checked(module: nn.Module, target: str) -> LightningModule:
    if not isinstance(module, LightningModule):
        raise InputError(
            f"task=lightning needs a lightning.LightningModule, and {target} gives none. Import "
            "from lightning, not pytorch_lightning; for a plain network, use task=supervised."
        )
    for name in ("training_step", "configure_optimizers"):
        if not _overrides(module, name):
            raise InputError(f"{target} has no {name}; add one, or use task=supervised.")
    if not module.automatic_optimization:
        raise InputError(f"{target} optimizes by hand; expkit needs one automatic optimizer.")
    if _overrides(module, "configure_model"):
        raise InputError(f"{target} must make its layers in __init__, not in configure_model.")
    return module
