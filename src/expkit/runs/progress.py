"""How far a run has come. A checkpoint holds it, so it is all that a resume needs but tensors."""

from dataclasses import dataclass, field

from expkit.runs.result import Epoch, Monitor, Result


@dataclass
class Progress:
    step: int = 0
    batch_size: int = 0
    epochs: list[Epoch] = field(default_factory=list)  # the last may be unfinished
    sums: dict[str, float] = field(default_factory=dict)  # of that epoch's training figures
    metrics: dict[str, float] = field(default_factory=dict)
    monitor: Monitor = field(default_factory=Monitor)
    validated_step: int = 0
    validations_since_best: int = 0
    fingerprint: str = ""
    bad_samples: dict[str, str] = field(default_factory=dict)

    def fill(self, result: Result) -> Result:
        result.steps, result.epochs = self.step, self.epochs
        result.metrics, result.monitor = dict(self.metrics), self.monitor
        result.data_fingerprint, result.bad_samples = self.fingerprint or None, self.bad_samples
        return result

    def note_validation(self, metrics: dict[str, float]) -> None:
        self.metrics |= metrics
        self.validated_step = self.step
        monitor, value = self.monitor, self.metrics[self.monitor.name]
        sign = 1 if monitor.mode == "max" else -1
        improved = monitor.best is None or sign * value > sign * monitor.best
        self.validations_since_best = 0 if improved else self.validations_since_best + 1
        if improved or value == monitor.best:  # of equals, the one that has trained longer
            monitor.best, monitor.step = value, self.step
