"""A run's length in steps, and the steps after which it validates."""

from dataclasses import dataclass

from expkit.config.optimization import DEFAULT_EPOCHS, TrainerConfig
from expkit.errors import InputError


@dataclass(frozen=True)
class Timeline:
    steps_per_epoch: int
    total_steps: int
    dropped: int  # samples in each epoch's tail
    trainer: TrainerConfig
    has_validation: bool

    @classmethod
    def of(
        cls, trainer: TrainerConfig, samples: int, batch_size: int, has_validation: bool
    ) -> "Timeline":
        steps, dropped = divmod(samples, batch_size)
        if not steps:
            raise InputError(
                f"data.batch_size={batch_size} is more than the {samples} training samples; "
                f"use {samples} or fewer."
            )
        steps = min(steps, portion(trainer.overfit_batches or trainer.limit_train_batches, steps))
        lengths = [trainer.max_steps, trainer.max_epochs and trainer.max_epochs * steps]
        total = min(filter(None, lengths), default=DEFAULT_EPOCHS * steps)
        return cls(steps, total, dropped, trainer, has_validation)

    @property
    def epochs(self) -> int:
        return -(-self.total_steps // self.steps_per_epoch)

    def ends_epoch(self, steps_done: int) -> bool:
        return steps_done % self.steps_per_epoch == 0 or steps_done == self.total_steps

    def validates(self, steps_done: int) -> bool:
        if not (self.has_validation and steps_done):
            return False
        if steps_done == self.total_steps:
            return True
        every_epochs, interval = (
            self.trainer.check_val_every_n_epoch,
            self.trainer.val_check_interval,
        )
        every = portion(interval or 1.0, self.steps_per_epoch)
        if every_epochs is None:
            return steps_done % every == 0
        epoch, column = divmod(steps_done - 1, self.steps_per_epoch)
        due = (column + 1) % every == 0 or column + 1 == self.steps_per_epoch
        return due and (epoch + 1) % every_epochs == 0


def portion(limit: int | float, whole: int) -> int:
    """As in Lightning, a whole number is a count and a fraction a share."""
    return limit if isinstance(limit, int) else max(int(whole * limit), limit > 0)
