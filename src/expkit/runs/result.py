"""What a run amounts to: the content of result.json."""

import dataclasses
import enum
import json
from dataclasses import dataclass, field
from typing import Any, TypeVar

from expkit.errors import InputError

FORMAT = 1

T = TypeVar("T")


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
        return json.dumps(dataclasses.asdict(self), indent=1) + "\n"

    @classmethod
    def from_json(cls, text: bytes | str, where: str) -> "Result":
        values = load_record(text, where, FORMAT)
        try:
            result = known_fields(cls, values)
            result.status = Status(result.status)
            result.epochs = [known_fields(Epoch, epoch) for epoch in values.get("epochs", [])]
            result.monitor = known_fields(Monitor, values.get("monitor", {}))
            result.timing = known_fields(Timing, values.get("timing", {}))
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"{where} is damaged: {error}") from None
        return result


def known_fields(cls: type[T], values: dict[str, Any]) -> T:
    """Ignores other fields: a format keeps its number when fields are only added."""
    names = cls.__dataclass_fields__  # type: ignore[attr-defined]
    return cls(**{name: value for name, value in values.items() if name in names})


def load_record(text: bytes | str, where: str, newest: int) -> dict[str, Any]:
    """A stored JSON record, unless it is damaged or from a later expkit."""
    try:
        values = json.loads(text)
        too_new = values["format"] > newest
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{where} is damaged: {error!r}") from None
    if too_new:
        raise InputError(
            f"{where} has format {values['format']}, and this expkit reads up to format {newest}. "
            "Upgrade expkit."
        )
    return values
