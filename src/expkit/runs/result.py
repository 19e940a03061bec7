"""What a run amounts to: the content of result.json."""

import enum
from dataclasses import dataclass, field
from typing import Any

from expkit.formats import Damaged, dump_record, load_record

FORMAT = 1
_LATEST = 1e11  # Unix seconds that a date can still show


class Status(enum.StrEnum):
    QUEUED = "QUEUED"
    RUNNING = "RUNNING"
    COMPLETE = "COMPLETE"
    ERROR = "ERROR"
    STOPPED = "STOPPED"


@dataclass
class Epoch:
    seconds: float = 0.0  # from asking for its first batch to its last step, without validation
    samples: int = 0
    samples_per_second: float = 0.0
    data_wait: float = 0.0  # the share of `seconds` spent waiting for input
    dropped: int = 0  # samples in the tail that didn't fill a batch
    validation_seconds: float = 0.0


@dataclass
class Timing:
    """Of the run's latest start. The shares are of `steady_seconds`; the rest is the model's."""

    startup_seconds: float = 0.0  # from the job's start to asking for the first batch
    first_step_seconds: float = 0.0  # includes compilation
    warmup_seconds: float = 0.0  # the steps before the steady ones, the first included
    steady_seconds: float = 0.0
    steady_samples_per_second: float | None = None  # None if the run ended within its warm-up
    storage_share: float = 0.0
    decoding_share: float = 0.0
    communication_share: float = 0.0
    checkpoint_seconds: float = 0.0  # how long saves held training up


@dataclass
class Monitor:
    name: str = ""
    mode: str = "min"
    best: float | None = None
    step: int | None = None


@dataclass
class Result:
    format: int = FORMAT
    status: Status = Status.RUNNING
    error: str | None = None
    emulated: bool = False
    world_size: int = 0
    steps: int = 0
    metrics: dict[str, float] = field(default_factory=dict)
    epochs: list[Epoch] = field(default_factory=list)
    data_fingerprint: str | None = None
    monitor: Monitor = field(default_factory=Monitor)
    timing: Timing = field(default_factory=Timing)
    probe: str | None = None
    hardware: str = ""
    caches: dict[str, str] = field(default_factory=dict)  # each one's condition at the start
    bad_samples: dict[str, str] = field(default_factory=dict)  # the cause, by sample
    operators: list[dict[str, Any]] = field(default_factory=list)  # the profiler's top ones
    notes: list[str] = field(default_factory=list)
    started: float = 0.0  # Unix seconds
    seconds: float = 0.0
    folder: str = ""

    @property
    def samples_per_second(self) -> float | None:
        """The steady rate or, for a run shorter than its warm-up, the overall one."""
        seconds = sum(epoch.seconds for epoch in self.epochs)
        overall = sum(epoch.samples for epoch in self.epochs) / seconds if seconds else None
        return self.timing.steady_samples_per_second or overall

    def to_json(self) -> str:
        return dump_record(self, FORMAT).decode()

    @classmethod
    def from_json(cls, text: bytes | str, where: str) -> "Result":
        result = load_record(cls, text, where, FORMAT)
        if not (abs(result.started) < _LATEST and abs(result.seconds) < _LATEST):
            raise Damaged(where, "its times are out of range")
        return result
