"""A checkpoint at an epoch's end must follow the hooks and schedulers that end the epoch."""

from collections.abc import Callable

from lightning import Callback, LightningModule, Trainer

from expkit.training import lightning_loop
from expkit.training.own_state import callbacks_of


class AfterEpoch(Callback):
    """Calls `action` once an epoch has wholly ended. It must be the first callback."""

    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    def on_train_epoch_start(self, trainer: Trainer, task: LightningModule) -> None:
        self._action()

    def on_train_end(self, trainer: Trainer, task: LightningModule) -> None:
        self._action()


def end_epoch_late(trainer: Trainer, epoch: int, validate: Callable[[], None]) -> None:
    """For a resumed run that was stopped between an epoch's last step and its end."""
    task = trainer.lightning_module
    with lightning_loop.back_in(trainer, epoch):
        validate()
        for callback in callbacks_of(trainer):
            callback.on_train_epoch_end(trainer, task)
        task.on_train_epoch_end()
        lightning_loop.step_epoch_schedulers(trainer)
