"""Adds up a pass over an evaluation split, across batches and ranks."""

import math
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer

from expkit import seeds
from expkit.data.batches import Batch
from expkit.data.loader import Loader
from expkit.data.seeding import reseed
from expkit.errors import ExpkitError, InputError
from expkit.runs.assignment import Advance
from expkit.tasks import logged
from expkit.tasks.base import Sums, Task
from expkit.training.cadence import Cadence
from expkit.training.team import Team
from expkit.training.trace import Trace


class Stopped(ExpkitError):
    """Raised on all ranks at once, when any was asked to stop."""


class Refused(InputError):
    """Raised on all ranks at once too, so they can still save together."""


def note_bad_samples(known: dict[str, str], found: list[dict[str, str]], limit: int) -> None:
    for samples in found:
        known |= samples
    if len(known) > limit:
        sample, cause = next(reversed(known.items()))
        count = f" That makes {len(known)} damaged samples." if limit else ""
        raise Refused(
            f"The sample {sample} is damaged: {cause}.{count} To continue this run, leave it in "
            f"place and raise data.max_bad_samples (now {limit}); or repair it, and start anew."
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
        self.reference: Loader | None = None  # for the task to remember before each pass

    def on_validation_start(self, trainer: Trainer, task: LightningModule) -> None:
        self.sums, self._samples, self._cadence = {}, 0, Cadence()
        self._bad: dict[str, str] = {}
        assert isinstance(task, Task)
        task.split = self._split

    def on_validation_epoch_start(self, trainer: Trainer, task: LightningModule) -> None:
        assert isinstance(task, Task)
        if self.reference is None or trainer.sanity_checking:
            return
        precision = trainer.precision_plugin
        for done, batch in enumerate(self.reference, 1):
            with precision.val_step_context():
                task.remember(trainer.strategy.batch_to_device(precision.convert_input(batch)))
            self._keep_in_touch(batch, Advance(f"{task.reference}", done, len(self.reference)))

    def on_validation_batch_start(
        self,
        trainer: Trainer,
        task: LightningModule,
        batch: Batch,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        assert isinstance(task, Task)
        task.logged.weight = batch.samples
        reseed(seeds.derive(task.given.seed, "scoring", self._team.rank, batch_idx), task.device)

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
        if not trainer.sanity_checking:
            self._trace.write(self._split, self.step, batch.ticket.ids)
        batches = int(sum(trainer.num_val_batches))
        self._keep_in_touch(batch, Advance(self._split, batch_idx + 1, batches))

    def on_validation_epoch_end(self, trainer: Trainer, task: LightningModule) -> None:
        assert isinstance(task, Task)
        task.logged.weight = 1.0

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        """Not at the epoch's end, since the task's and callbacks' hooks may log after ours."""
        assert isinstance(task, Task)
        self._confer()
        if not (samples := sum(self._team.gather(self._samples))):
            raise InputError(f"Every sample of {self._split} is damaged.")
        self.sums = {name: self._team.add_up(total) for name, total in self.sums.items()}
        metrics = task.summarise(self.sums, samples) | {"samples": samples}
        self.metrics = {f"{self._split}/{name}": value for name, value in metrics.items()}
        own = logged.means(logged.merged(self._team.gather(logged.plain(task.logged.take()))))
        self.metrics |= {task.logged_name(name): value for name, value in own.items()}
        for name, value in self.metrics.items():
            if not math.isfinite(value):
                raise ExpkitError(not_finite(name, value, self.step - 1, str(trainer.precision)))
        trainer.callback_metrics.update(as_tensors(self.metrics))

    def _keep_in_touch(self, batch: Batch, advance: Advance) -> None:
        self._bad |= batch.bad
        self._team.link.beat()
        if self._cadence.tick():
            if self._confer():
                raise Stopped("Stopped before the evaluation was complete.")
            self._team.tell(advance)

    def _confer(self) -> bool:
        said = (self._team.link.stop_requested, self._bad, self._cadence.proposal())
        stops, bad, proposals = zip(*self._team.gather(said), strict=True)
        self._bad = {}
        self._cadence.agree(list(proposals))
        note_bad_samples(self._known_bad, list(bad), self._most_bad)
        return any(stops)


def as_tensors(metrics: dict[str, float]) -> dict[str, torch.Tensor]:
    """As callbacks and schedulers expect them."""
    return {name: torch.tensor(value) for name, value in metrics.items()}


def not_finite(name: str, value: float, step: int, precision: str) -> str:
    wider = "" if precision in ("32-true", "64-true") else ", or use hardware.precision=32-true"
    return (
        f"{name} is not finite ({value}) at step {step}, with precision {precision}. "
        "Earlier checkpoints are kept: start a new run from them with model.init_from, and lower "
        f"optimizer.lr or set trainer.gradient_clip_val{wider}."
    )
