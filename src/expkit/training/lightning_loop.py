"""The changes to Lightning's loops, whose internals hold its version to one minor release."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lightning import Trainer
from lightning.pytorch.loops.training_epoch_loop import _TrainingEpochLoop


class _EpochLoop(_TrainingEpochLoop):
    batches_done = 0  # in the epoch that a resume enters

    def reset(self) -> None:
        super().reset()
        self.batch_progress.increment_by(self.batches_done)
        self.batches_done = 0

    def _should_check_val_fx(self, data_fetcher: Any) -> bool:
        return False  # the timeline decides, and a checkpoint may follow

    def update_lr_schedulers(self, interval: str, update_plateau_schedulers: bool) -> None:
        if interval != "step" or not update_plateau_schedulers:  # see step_plateau_schedulers
            super().update_lr_schedulers(interval, update_plateau_schedulers)

    def _broadcast_sigterm_tensor(self) -> None:
        """It would wait for the device at every batch."""


def take_over(trainer: Trainer) -> None:
    """Leaves validation's timing and signals to expkit."""
    trainer.fit_loop.epoch_loop.__class__ = _EpochLoop
    # Lightning's handler communicates from inside the signal, which aborts gloo.
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]


def wind_to(trainer: Trainer, step: int, steps_per_epoch: int) -> None:
    """Sets Lightning's counters as if it had run `step` steps."""
    fit, loop = trainer.fit_loop, trainer.fit_loop.epoch_loop
    assert isinstance(loop, _EpochLoop)
    epoch, column = divmod(step, steps_per_epoch)
    fit.epoch_progress.increment_by(epoch)
    loop.batch_progress.increment_by((step - column) * trainer.accumulate_grad_batches)
    loop.batches_done = column * trainer.accumulate_grad_batches
    loop.automatic_optimization.optim_progress.optimizer.step.total.completed = step
    loop._batches_that_stepped = step


@contextmanager
def back_in(trainer: Trainer, epoch: int) -> Iterator[None]:
    """Inside, `trainer.current_epoch` is that earlier one."""
    past = trainer.current_epoch - epoch
    trainer.fit_loop.epoch_progress.increment_by(-past)
    try:
        yield
    finally:
        trainer.fit_loop.epoch_progress.increment_by(past)


def step_epoch_schedulers(trainer: Trainer) -> None:
    trainer.fit_loop.epoch_loop.update_lr_schedulers("epoch", update_plateau_schedulers=True)


def has_step_plateau(trainer: Trainer) -> bool:
    return any(
        it.reduce_on_plateau and it.interval == "step" for it in trainer.lr_scheduler_configs
    )


def step_plateau_schedulers(trainer: Trainer, steps_in_epoch: int) -> None:
    """Lightning would do it after the step's checkpoint, which would then lack it."""
    loop = trainer.fit_loop.epoch_loop
    batches = loop.batch_progress.current  # `frequency` goes by it, and a resume has yet to set it
    ready, batches.ready = batches.ready, steps_in_epoch * trainer.accumulate_grad_batches
    loop._update_learning_rates("step", update_plateau_schedulers=True)
    batches.ready = ready


def validate_now(trainer: Trainer) -> None:
    """Runs Lightning's validation loop from within a fit, hooks and all."""
    first = trainer._logger_connector._first_loop_iter
    trainer.validating = True
    try:
        trainer.fit_loop.epoch_loop.val_loop.run()
    finally:
        trainer.training = True
        trainer._logger_connector._first_loop_iter = first
