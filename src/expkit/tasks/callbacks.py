"""Lightning callbacks that would fight expkit for its part of the loop."""

from collections.abc import Iterable
from typing import Any

from lightning.pytorch import Callback, callbacks

from expkit.errors import InputError

_REPLACED = {
    callbacks.Checkpoint: "use checkpoint.every_steps, checkpoint.keep and run.monitor",
    callbacks.ProgressBar: "use trainer.enable_progress_bar",
    callbacks.GradientAccumulationScheduler: "use trainer.accumulate_grad_batches",
    callbacks.StochasticWeightAveraging: "use optimizer.ema_decay",
    callbacks.WeightAveraging: "use optimizer.ema_decay",
    callbacks.BatchSizeFinder: "sweep data.batch_size",
    callbacks.LearningRateFinder: "sweep the rate",
    callbacks.Timer: "use trainer.max_time",
}


def accepted(given: Iterable[Any], where: str) -> list[Callback]:
    given = list(given)
    for callback in given:
        name = type(callback).__name__
        if not isinstance(callback, Callback):
            raise InputError(
                f"{where} has a {name}, which is no lightning.Callback. Give a _target_ that makes "
                "one, imported from lightning and not from pytorch_lightning."
            )
        for kind, remedy in _REPLACED.items():
            if isinstance(callback, kind):
                raise InputError(f"expkit cannot run the {name} in {where}; drop it, and {remedy}.")
    return given
