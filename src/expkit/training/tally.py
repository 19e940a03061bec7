"""Counts training steps into the run's progress.

Figures gather on the device, and ranks pool them only now and then, so a step waits for nothing.
"""

import hashlib
import math
import time
from dataclasses import dataclass, field

import numpy as np
import torch

from expkit.data.batches import Batch
from expkit.data.loader import Loader
from expkit.errors import ExpkitError
from expkit.runs.progress import Progress
from expkit.runs.result import Epoch, Timing
from expkit.runs.timeline import Timeline
from expkit.tasks import logged
from expkit.tasks.base import Sums
from expkit.training.cadence import Cadence
from expkit.training.scoring import not_finite
from expkit.training.team import Team

WARMUP_STEPS = 2
_TOTAL, _WEIGHT = "total of ", "weight of "  # how a logged figure stands in `Progress.sums`


@dataclass
class Step:
    """One rank's part of one optimizer step."""

    sums: Sums = field(default_factory=dict)
    samples: int = 0
    ids: list[np.ndarray] = field(default_factory=list)
    settings: dict[str, float] = field(default_factory=dict)  # the same on all ranks, such as lr
    own: logged.Totals = field(default_factory=dict)  # from `self.log`; steps may differ in names


@dataclass
class _Said:
    sums: np.ndarray  # (steps, figures)
    samples: np.ndarray  # (steps,)
    ids: np.ndarray  # (steps, this rank's slots)
    waits: tuple[float, float]  # for storage, and for decoding
    bad: dict[str, str]
    wishes: set[str]
    proposal: int
    own: list[logged.Totals]  # by step


@dataclass
class Pooled:
    rows: dict[int, dict[str, float]]  # by step
    bad: list[dict[str, str]]
    wishes: set[str]  # what any rank wants, such as to stop


class Tally:
    def __init__(
        self, progress: Progress, timeline: Timeline, loader: Loader, team: Team, timing: Timing
    ) -> None:
        self._progress, self._timeline, self._loader = progress, timeline, loader
        self._team, self._timing = team, timing
        self._first_step = progress.step
        self._steps: list[Step] = []
        self._bad: dict[str, str] = {}
        self._cadence = Cadence()
        self._steady = np.zeros(3)  # samples, and seconds waited for storage and for decoding
        self.step = Step()  # under way
        self.restart_clock()

    @property
    def steps_done(self) -> int:
        return self._progress.step + len(self._steps)

    def restart_clock(self) -> None:
        """What happened since the last pooling is not training time."""
        self._mark = time.perf_counter()

    def add(self, batch: Batch, sums: Sums) -> None:
        for name, total in sums.items():
            self.step.sums[name] = self.step.sums.get(name, 0) + total.to(torch.float64)
        self.step.samples += batch.samples
        self.step.ids.append(batch.ticket.ids)
        self._bad |= batch.bad

    def end_step(self) -> bool:
        """Returns whether it is time to pool."""
        self._steps.append(self.step)
        self.step = Step()
        return self._cadence.tick() or self.steps_done - self._first_step <= WARMUP_STEPS

    def pool(self, wishes: set[str], precision: str) -> Pooled:
        """All ranks call it after the same step, and after the last step of each epoch."""
        steps, self._steps = self._steps, []
        names = list(steps[0].sums)
        heard = self._team.gather(self._say(steps, names, wishes))
        self._cadence.agree([said.proposal for said in heard])
        progress = self._progress
        sums, samples = sum(said.sums for said in heard), sum(said.samples for said in heard)
        assert isinstance(samples, np.ndarray)
        totals = np.reshape(sums, (len(steps), len(names))).tolist()
        if progress.step // self._timeline.steps_per_epoch == len(progress.epochs):
            progress.epochs.append(Epoch(dropped=self._timeline.dropped))
            progress.sums = {}
        rows = {}
        for step, figures, count, ids in zip(
            steps, totals, samples.tolist(), np.hstack([said.ids for said in heard]), strict=True
        ):
            rows[progress.step] = dict(step.settings)
            for name, total in zip((f"train/{name}" for name in names), figures, strict=True):
                if not math.isfinite(total):
                    raise ExpkitError(not_finite(name, total, progress.step, precision))
                rows[progress.step][name] = total / max(count, 1)
                progress.sums[name] = progress.sums.get(name, 0) + total
            rows[progress.step] |= self._count_logged([said.own.pop(0) for said in heard])
            self._extend_fingerprint(ids)
            progress.step += 1
        self._count_time(int(samples.sum()), max((said.waits for said in heard), key=sum))
        count = max(progress.epochs[-1].samples, 1)
        progress.metrics |= {f"train/{it}": progress.sums[f"train/{it}"] / count for it in names}
        wishes = set().union(*(said.wishes for said in heard))
        return Pooled(rows, [said.bad for said in heard], wishes)

    def _say(self, steps: list[Step], names: list[str], wishes: set[str]) -> _Said:
        figures = [step.sums[name] for step in steps for name in names]
        loader, bad, self._bad = self._loader, self._bad, {}
        waits = loader.storage_wait, loader.decoding_wait
        loader.storage_wait = loader.decoding_wait = 0.0
        return _Said(
            torch.stack(figures).cpu().numpy() if figures else np.zeros(0),
            np.array([step.samples for step in steps]),
            np.stack([np.concatenate(step.ids) for step in steps]),
            waits,
            bad,
            wishes,
            self._cadence.proposal(),
            [logged.plain(step.own) for step in steps],
        )

    def _count_logged(self, parts: list[logged.Totals]) -> dict[str, float]:
        """One step's means. The run's metrics get the epoch's."""
        progress = self._progress
        totals = {name: it for name, it in logged.merged(parts).items() if math.isfinite(it[0])}
        for name, pair in totals.items():
            for key, value in zip((_TOTAL + name, _WEIGHT + name), pair, strict=True):
                progress.sums[key] = progress.sums.get(key, 0) + value
            progress.metrics[name] = progress.sums[_TOTAL + name] / progress.sums[_WEIGHT + name]
        return logged.means(totals)

    def _extend_fingerprint(self, ids: np.ndarray) -> None:
        if self._team.leads:
            keys = self._loader.index.keys.take(ids)
            chained = self._progress.fingerprint.encode() + keys.bounds.tobytes()
            digest = hashlib.blake2b(chained + keys.text.tobytes(), digest_size=16)
            self._progress.fingerprint = digest.hexdigest()

    def _count_time(self, samples: int, waits: tuple[float, float]) -> None:
        """`waits` are those of the rank that waited longest, since it held the others up."""
        seconds = time.perf_counter() - self._mark
        self._mark += seconds
        epoch, timing = self._progress.epochs[-1], self._timing
        waited = epoch.data_wait * epoch.seconds + min(sum(waits), seconds)
        epoch.seconds += seconds
        epoch.samples += samples
        epoch.samples_per_second = epoch.samples / epoch.seconds
        epoch.data_wait = waited / epoch.seconds
        if self._progress.step - self._first_step <= WARMUP_STEPS:
            timing.first_step_seconds = timing.first_step_seconds or seconds
            timing.warmup_seconds += seconds
            return
        timing.steady_seconds += seconds
        self._steady += (samples, *waits)
        rate, storage, decoding = (self._steady / timing.steady_seconds).tolist()
        timing.steady_samples_per_second = rate
        timing.storage_share, timing.decoding_share = storage, decoding
