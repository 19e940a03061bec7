"""What tells jobs apart: the fewest, most familiar names for the ways their configs differ."""

import json
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from expkit.cells import as_number
from expkit.config.changes import EXECUTION, LENGTH, MAY_CHANGE, among
from expkit.report.jobs import Job

FOLDED = ("seed", "run.repeat")
ABSENT = "-"
GROUPS = ("task", "model", "dataset", "strategy", "data", "hardware", "optimizer", "schedule")

_PLACES = ("run.dir", "run.status_dir", "sweep.*", "hydra.*", "hydra/*")
# A group's option sets these, and its name says the same more briefly.
_IMPLIED = (
    "*._target_",
    "*.kind",
    "*.maker",
    "*.spreads",
    "*.shards",
    "*.needs",
    "task.monitor",
    "task.family",
)
_NAMED_BY_GROUP = ("data.layout", "storage.name", *(f"{group}.name" for group in GROUPS))
_SPEED = (*EXECUTION, "strategy", "hardware", "storage", "data", "data.layout", "run.probe")

Column = list[str]  # an axis's value for each job


def is_about_speed(axis: str) -> bool:
    return among(axis, _SPEED)


def is_about_learning(axis: str) -> bool:
    return axis in LENGTH or not among(axis, (*_SPEED, *MAY_CHANGE, "logger"))


def show(value: Any) -> str:
    """As it would be typed in an override."""
    if isinstance(value, str):
        return value
    return json.dumps(value, separators=(",", ":"), default=str, ensure_ascii=False)


def value_of(job: Job, key: str) -> str:
    """A dotted key's value as requested, or a group's option."""
    request = job.request
    if key in request:
        return show(request[key])
    if key in job.overrides:
        return job.overrides[key]
    if key == "data" and request:
        return f"{request['data.layout']}_{request['storage.name']}"
    return show(request.get(f"{key}.name", ABSENT))


def varying(jobs: Sequence[Job]) -> dict[str, Column]:
    """The axes along which the jobs differ: first as a sweep named them, then from requests."""

    def column(key: str) -> Column:
        return [value_of(job, key) for job in jobs]

    def candidates(keys: Iterable[str]) -> dict[str, Column]:
        columns = {key: column(key) for key in dict.fromkeys(keys) if not among(key, _PLACES)}
        return {key: values for key, values in columns.items() if _varies(values, jobs)}

    axes = candidates(key for job in jobs for key in job.overrides)
    swept = list(zip(*axes.values(), strict=True))

    others = candidates([*GROUPS, *(key for job in jobs for key in job.request)])
    for key, values in others.items():
        if key in axes:
            continue
        follows_sweep = swept and _determines(swept, values, jobs)
        if follows_sweep and varies_in_a_sweep(values, jobs):
            continue
        if among(key, _IMPLIED + _NAMED_BY_GROUP):
            group = "data" if key.startswith("storage.") else key.partition(".")[0]
            if group in axes and _determines(axes[group], values, jobs):
                continue
        axes[key] = values
    return axes


def varies_in_a_sweep(values: Column, jobs: Sequence[Job]) -> bool:
    return any(_varies(values, jobs, sweep) for sweep in {job.sweep for job in jobs} - {None})


def _varies(values: Column, jobs: Sequence[Job], sweep: str | None = None) -> bool:
    # A job whose request is lost differs in everything, which says nothing.
    known = {
        value
        for job, value in zip(jobs, values, strict=True)
        if (job.request or value != ABSENT) and sweep in (None, job.sweep)
    }
    return len(known) > 1


def _determines(causes: Sequence[Hashable], values: Column, jobs: Sequence[Job]) -> bool:
    known = zip(jobs, causes, values, strict=True)
    pairs = {(cause, value) for job, cause, value in known if job.request}
    return len(pairs) == len({cause for cause, _ in pairs})


def in_order(values: Iterable[str]) -> list[str]:
    """Each value once: numbers by size, then words as they first came."""

    def rank(text: str) -> float:
        number = as_number(text)
        return math.inf if number is None else number

    return sorted(dict.fromkeys(values), key=rank)
