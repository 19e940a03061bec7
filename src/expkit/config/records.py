"""The keys about what a run or a sweep keeps and checks: `run`, `checkpoint`, `logger`, `sweep`."""

from dataclasses import dataclass
from typing import Any

from expkit.config.fields import AUTO, setting


@dataclass
class RunConfig:
    dir: str | None = setting(
        None, "The run's or sweep's folder, local or gs://. Default: a new one under outputs/."
    )
    status_dir: str | None = setting(
        None, "A fixed place that also gets status.txt and start_time.txt, reset at each start."
    )
    monitor: str = setting(
        AUTO, "The metric that picks the best checkpoint, stops early and guides a search."
    )
    monitor_mode: str = setting(
        AUTO,
        "Which way is better; `auto` is `min` for a loss, error or perplexity.",
        words=[AUTO, "min", "max"],
    )
    patience: int | None = setting(
        None, "Stop early after this many validations without a better `monitor`.", least=1
    )
    expect: dict[str, Any] = setting(
        {},
        "Bounds by metric, or on `samples_per_second`, as in {val/accuracy: {min: 0.9}}. "
        "A miss is an ERROR.",
    )
    probe: str | None = setting(
        None,
        "Run the input pipeline alone, or the model alone on one batch.",
        words=["input", "model"],
    )
    profile_steps: list[int] | None = setting(
        None, "Write a PyTorch profiler trace of steps [first, last] for each rank.", least=0
    )
    hang_timeout_s: float = setting(
        1800.0, "End the job when a rank makes no progress for this long.", least=1
    )
    repeat: int = setting(0, "Tells repeats of one job apart: sweep it as `range(3)`.", least=0)
    dry: bool = setting(False, "Check everything and print the plan, but start nothing.")


@dataclass
class CheckpointConfig:
    every_steps: int | None = setting(
        None, "Also save after this many steps, in place of the timer.", least=1
    )
    every_minutes: float = setting(10.0, "The longest time between saves.", least=0)
    keep: int = setting(2, "How many of the latest to keep, beside the best.", least=1)


@dataclass
class LoggerConfig:
    name: str = setting("csv", "The logger's name. metrics.csv is written whichever it is.")
    _target_: str | None = setting(None, "A Lightning logger's class; it gets `save_dir`, `args`.")
    needs: str | None = setting(None, "A package that must be installed for it.")
    args: dict[str, Any] = setting({}, "More arguments for `_target_`.")


@dataclass
class SweepConfig:
    blocks: list[dict[str, Any]] = setting(
        [], "Grids to run in turn, each a list of values by key. The command line narrows them."
    )
    fail_fast: bool = setting(False, "Start no more jobs once one has failed.")
    parallel: int = setting(1, "Jobs at once, each on its own devices and cores.", least=1)
    published: list[dict[str, Any]] = setting(
        [], "Others' figures for the report: `when` (overrides), `figures`, `hardware`, `source`."
    )
