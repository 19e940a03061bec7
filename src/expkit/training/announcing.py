"""Tells the launcher how the run is going."""

import time
from dataclasses import dataclass

from expkit.runs.assignment import Advance, Line
from expkit.runs.progress import Progress
from expkit.runs.result import Result
from expkit.runs.timeline import Timeline
from expkit.training.team import Team


@dataclass
class Announcer:
    team: Team
    timeline: Timeline
    progress: Progress
    result: Result

    def begin(self) -> None:
        timing = self.result.timing
        timing.startup_seconds = timing.startup_seconds or time.time() - self.result.started

    def advance(self) -> None:
        progress = self.progress
        figures = self._figures(["train/loss"])
        self.team.tell(Advance(self._epoch(), progress.step, self.timeline.total_steps, figures))

    def milestone(self) -> None:
        """At the end of an epoch or a validation."""
        progress = self.progress
        validated = progress.validated_step == progress.step
        names = ["train/loss", *(["val/loss", progress.monitor.name] if validated else [])]
        self.team.tell(Line(f"{self._epoch()}  step {progress.step}  {self._figures(names)}"))
        self.team.tell(self.current())

    def current(self) -> Result:
        return self.progress.fill(self.result)

    def _epoch(self) -> str:
        return f"epoch {len(self.progress.epochs)}/{self.timeline.epochs}"

    def _figures(self, names: list[str]) -> str:
        metrics, rate = self.progress.metrics, self.progress.epochs[-1].samples_per_second
        shown = [f"{name} {metrics[name]:.4f}" for name in dict.fromkeys(names) if name in metrics]
        return "  ".join([*shown, f"{rate:,.1f} samples/s"])
