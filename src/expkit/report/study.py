"""The jobs as rows: one for each config, with its repeats and seeds folded together."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from expkit.cells import as_number
from expkit.report.axes import FOLDED, in_order, varies_in_a_sweep, varying
from expkit.report.jobs import Job
from expkit.report.verdict import Verdict

RUN = "run"  # the axis that tells apart folders with the same config, such as nights
WORKERS = "data.workers"
MOST_AXES_IN_A_NAME = 4

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


@dataclass(frozen=True)
class Figure:
    mean: float
    spread: float | None = None  # the sample standard deviation
    count: int = 1

    @classmethod
    def of(cls, values: Sequence[float]) -> "Figure":
        count = len(values)
        mean = sum(values) / count
        if count == 1 or not math.isfinite(mean):
            return cls(mean, None, count)
        return cls(mean, math.dist(values, [mean] * count) / math.sqrt(count - 1), count)


def margin(one: Figure, other: Figure, among: Iterable[Figure]) -> float | None:
    """The gap between two means that chance explains, by the spread pooled over `among`.

    It is a 95% interval; None where nothing was repeated.
    """
    spreads = [(f.count - 1, f.spread) for f in among if f.spread is not None]
    if not (freedom := sum(weight for weight, _ in spreads)):
        return None
    variance = sum(weight * spread * spread for weight, spread in spreads) / freedom
    student = {1: 12.71, 2: 4.30, 3: 3.18}.get(freedom, 1.96 + 2.4 / freedom + 3 / freedom**2)
    return student * math.sqrt(variance * (1 / one.count + 1 / other.count))


@dataclass(eq=False)
class Row:
    labels: dict[str, str]  # its value on each axis
    jobs: list[Job]
    tied: dict[str, str] = field(default_factory=dict)  # values that follow from a label

    @cached_property
    def counted(self) -> list[Job]:
        """The jobs behind its figures: the finished ones, if any did finish."""
        return [job for job in self.jobs if job.complete] or self.jobs

    @property
    def job(self) -> Job:
        return self.counted[0]

    @property
    def complete(self) -> bool:
        return self.job.complete

    @property
    def emulated(self) -> bool:
        return any(job.result.emulated for job in self.counted)

    @cached_property
    def verdict(self) -> Verdict | None:
        """That of most of its jobs."""
        verdicts = [job.verdict for job in self.counted if job.verdict]
        votes = Counter(verdict.limit for verdict in verdicts)
        usual = max(verdicts, key=lambda verdict: votes[verdict.limit], default=None)
        if usual and usual.limit == "decoding" and WORKERS in self.labels:
            # A job's own advice is to add workers, which the other rows may have disproved.
            advice = "Where more workers are no faster, it needs more cores or less augmentation."
            return replace(usual, advice=advice)
        return usual

    @property
    def name(self) -> str:
        if RUN in self.labels and len(self.labels) == 1:
            return self.labels[RUN]
        if 0 < len(self.labels) <= MOST_AXES_IN_A_NAME:
            return self.describe()
        return f"job {self.job.name}"

    def describe(self, without: Collection[str] = ()) -> str:
        kept = self.apart_from(without)
        return " ".join(f"{axis}={brief(value)}" for axis, value in kept)

    def apart_from(self, axes: Collection[str]) -> tuple[tuple[str, str], ...]:
        return tuple(pair for pair in self.labels.items() if pair[0] not in axes)

    def figure(self, name: str) -> Figure | None:
        values = [job.figures[name] for job in self.counted if name in job.figures]
        return Figure.of(values) if values else None

    def sound(self, name: str) -> Figure | None:
        """The figure, if a conclusion may rest on it: finished, and a finite number."""
        figure = self.figure(name)
        return figure if figure and self.complete and math.isfinite(figure.mean) else None


def brief(value: str) -> str:
    """A sampled 0.0031415926535 as 0.0031416; the CSV keeps every digit."""
    number = as_number(value)
    return f"{number:.5g}" if number is not None and "." in value and len(value) > 12 else value


@dataclass
class Study:
    jobs: list[Job]
    settings: dict[Job, dict[str, str]]  # every axis, the folded and the tied ones too
    axes: list[str]  # those that label the rows
    rows: list[Row]
    ties: dict[str, list[str]]  # the axes that follow from each

    @classmethod
    def of(cls, jobs: list[Job]) -> "Study":
        columns = varying(jobs)
        settings = {
            job: {axis: values[at] for axis, values in columns.items()}
            for at, job in enumerate(jobs)
        }
        axes = [axis for axis in columns if axis not in FOLDED]
        ties = _ties(
            {axis: columns[axis] for axis in axes if varies_in_a_sweep(columns[axis], jobs)}
        )
        followers = [axis for tied in ties.values() for axis in tied]
        axes = [axis for axis in axes if axis not in followers]
        labels = {job: {axis: settings[job][axis] for axis in axes} for job in jobs}
        if len({tuple(values.values()) for values in settings.values()}) < len(jobs):
            for job, origin in _origins(jobs, settings).items():
                labels[job] = {RUN: origin} | labels[job]
            axes = [RUN, *axes]
        rows = [
            Row(labels[same[0]], same, {axis: settings[same[0]][axis] for axis in followers})
            for same in grouped(jobs, lambda job: tuple(labels[job].values())).values()
        ]
        if not any(job.sweep for job in jobs) and RUN not in axes:
            order = {axis: in_order(columns[axis]) for axis in axes}
            rows.sort(key=lambda row: [order[axis].index(row.labels[axis]) for axis in axes])
        return cls(jobs, settings, axes, rows, ties)

    @cached_property
    def histories(self) -> list[list[Row]]:
        """The rows of each config, oldest first."""
        return list(grouped(self.rows, lambda row: row.apart_from([RUN])).values())

    @cached_property
    def latest(self) -> list[Row]:
        """Each config's newest row. Conclusions are about these."""
        return [Row(dict(row.apart_from([RUN])), row.jobs, row.tied) for *_, row in self.histories]

    def title(self, job: Job) -> str:
        """Its folder and, where the folder's name doesn't say them, its settings."""
        settings = {axis: brief(value) for axis, value in self.settings[job].items()}
        said = all(f"={value}" in job.name for value in settings.values())
        if said or len(settings) > MOST_AXES_IN_A_NAME:
            return job.name
        return f"{job.name} ({' '.join(f'{axis}={value}' for axis, value in settings.items())})"

    @property
    def swept(self) -> list[str]:
        return [axis for axis in self.axes if axis != RUN]

    @cached_property
    def monitors(self) -> dict[str, str]:
        """Each monitored metric's mode, the commonest first."""
        monitors = (job.result.monitor for job in self.jobs)
        counts = Counter((monitor.name, monitor.mode) for monitor in monitors if monitor.name)
        return dict(pair for pair, _ in counts.most_common())


def _ties(columns: dict[str, list[str]]) -> dict[str, list[str]]:
    """Axes that only repeat an earlier one, as in a sweep's blocks, need no column."""
    configs = len(set(zip(*columns.values(), strict=True)))
    ties: dict[str, list[str]] = {}
    for axis, values in columns.items():
        for leader, followers in ties.items():
            kinds = len(set(columns[leader]))
            pairs = len(set(zip(columns[leader], values, strict=True)))
            if pairs == kinds <= min(6, configs / 2):  # with fewer rows, any two axes look tied
                followers.append(axis)
                break
        else:
            ties[axis] = []
    return {leader: followers for leader, followers in ties.items() if followers}


def _origins(jobs: list[Job], settings: dict[Job, dict[str, str]]) -> dict[Job, str]:
    """The shortest start of each job's path that tells it from the others with its config."""
    depth = 0
    while True:
        depth += 1
        origins = {job: "/".join(job.name.split("/")[:depth]) for job in jobs}
        distinct = {(origins[job], *settings[job].values()) for job in jobs}
        if len(distinct) == len(jobs) or all(origins[job] == job.name for job in jobs):
            return origins
