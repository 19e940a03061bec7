"""Adds up a pass over an evaluation split, across batches and ranks."""

import math
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer

from expkit.data.batches import Batch
from expkit.errors import ExpkitError, InputError
from expkit.runs.assignment import Advance
from expkit.tasks.base import Sums, Task
from expkit.training.cadence import Cadence
from expkit.training.team import Team
from expkit.training.trace import Trace


class Stopped(ExpkitError):
    """Raised on all ranks at once, when any was asked to stop."""


def note_bad_samples(known: dict[str, str], found: list[dict[str, str]], limit: int) -> None:
    for samples in found:
        known |= samples
    if len(known) > limit:
        sample, cause = next(reversed(known.items()))
        count = f" That makes {len(known)} damaged samples." if limit else ""
        raise InputError(
            f"The sample {sample} is damaged: {cause}.{count} Repair or remove it, or raise "
            f"data.max_bad_samples (now {limit}) to skip it."
        )


class Scorer(Callback):
    """After each pass, `metrics` and `sums` hold its outcome, the same on all ranks."""

    def __init__(
        self, split: str, team: Team, trace: Trace, bad_samples: dict[str, str], most_bad: int
    ) -> None:
        self._split, self._team, self._trace = split, team, trace
        self._known_bad, self._most_bad = bad_samples, most_bad
        self.step = 0  # for the trace
        self.metrics: dict[str, float] = {}
        self.sums: Sums = {}

    def on_validation_start(self, trainer: Trainer, task: LightningModule) -> None:
        self.sums, self._samples, self._cadence = {}, 0, Cadence()
        self._bad: dict[str, str] = {}

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        task: LightningModule,
        outputs: Any,
        batch: Batch,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        for name, total in outputs.items():
            self.sums[name] = self.sums.get(name, 0) + total.to(torch.float64)
        self._samples += batch.samples
        self._bad |= batch.bad
        self._team.link.beat()
        if not trainer.sanity_checking:
            self._trace.write(self._split, self.step, batch.ticket.ids)
        if self._cadence.tick():
            if self._confer():
                raise Stopped("Stopped before the evaluation was complete.")
            self._team.tell(Advance(self._split, batch_idx + 1, int(sum(trainer.num_val_batches))))

    def on_validation_epoch_end(self, trainer: Trainer, task: LightningModule) -> None:
        assert isinstance(task, Task)
        self._confer()
        if not (samples := sum(self._team.gather(self._samples))):
            raise InputError(f"Every sample of {self._split} is damaged.")
        self.sums = {name: self._team.add_up(total) for name, total in self.sums.items()}
        metrics = task.summarise(self.sums, samples) | {"samples": samples}
        self.metrics = {f"{self._split}/{name}": value for name, value in metrics.items()}
        for name, value in self.metrics.items():
            if not math.isfinite(value):
                raise ExpkitError(not_finite(name, value, self.step - 1, str(trainer.precision)))
        trainer.callback_metrics.update({k: torch.tensor(v) for k, v in self.metrics.items()})

    def _confer(self) -> bool:
        said = (self._team.link.stop_requested, self._bad, self._cadence.proposal())
        stops, bad, proposals = zip(*self._team.gather(said), strict=True)
        self._bad = {}
        self._cadence.agree(list(proposals))
        note_bad_samples(self._known_bad, list(bad), self._most_bad)
        return any(stops)


def not_finite(name: str, value: float, step: int, precision: str) -> str:
    wider = "" if precision in ("32-true", "64-true") else ", or use hardware.precision=32-true"
    return (
        f"{name} is not finite ({value}) at step {step}, with precision {precision}. "
        f"Lower optimizer.lr, set trainer.gradient_clip_val{wider}. Earlier checkpoints are kept."
    )
