"""Finds the runs under some folders, and reads each into what a report needs."""

import contextlib
import csv
import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import takewhile
from statistics import fmean
from typing import Any

from expkit.config.schema import Config, leaves, to_tree
from expkit.config.secrets import scrub
from expkit.errors import ExpkitError, InputError
from expkit.formats import Damaged, TooNew
from expkit.report.verdict import Verdict, shares, verdict
from expkit.runs.folder import CONFIG, METRICS, PROVENANCE, REQUEST, RESULT, RunFolder
from expkit.runs.result import Result, Status
from expkit.runs.sweep import MANIFEST, Manifest

RATE, EPOCH = "samples_per_second", "epoch_seconds"
CURVE_POINTS = 100
BUCKET_READERS = 16

# What reading a record of the wrong shape can raise.
_DAMAGE = (ArithmeticError, AttributeError, LookupError, OSError, TypeError, ValueError, csv.Error)
_DEFAULTS = dict(leaves(to_tree(Config())))


@dataclass(eq=False)
class Job:
    url: str
    sweep: str | None = None  # the folder whose manifest lists it
    overrides: dict[str, str] = field(default_factory=dict)
    published: list[Any] = field(default_factory=list)
    name: str = ""  # its path from the folder that all the jobs share
    request: dict[str, Any] = field(default_factory=dict)  # by dotted key; empty if unreadable
    config: dict[str, Any] = field(default_factory=dict)  # the same, with each `auto` settled
    result: Result = field(default_factory=lambda: Result(status=Status.QUEUED))
    figures: dict[str, float] = field(default_factory=dict)
    verdict: Verdict | None = None
    code: str | None = None
    commit: str | None = None
    curves: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    damage: list[str] = field(default_factory=list)

    @property
    def complete(self) -> bool:
        return self.result.status == Status.COMPLETE

    @property
    def cause(self) -> str:
        """Why it has not finished, and what of its records could not be read."""
        usual = {
            Status.QUEUED: "It has not started.",
            Status.RUNNING: "It is still running.",
            Status.STOPPED: "It was stopped; it can be resumed.",
            Status.ERROR: "" if self.damage else "It left no cause; see its logs.",
            Status.COMPLETE: "",
        }
        return " ".join([self.result.error or usual[self.result.status], *self.damage]).strip()


def best_of(metric: str) -> str:
    """The name, among a job's figures, of its monitored metric's best value."""
    return f"best {metric}"


def find_jobs(folders: Sequence[RunFolder]) -> list[Job]:
    seen: set[str] = set()
    found = [pair for folder in folders for pair in _walk(folder, Job(folder.url), seen)]
    if not found:
        places = ", ".join(folder.url for folder in folders)
        raise InputError(f"There is no run in {places}; give a folder that `expkit train` wrote.")
    remote = any(folder.store.remote for folder in folders)
    with ThreadPoolExecutor(BUCKET_READERS if remote else 1) as pool:
        jobs = list(pool.map(lambda pair: _read(*pair), found))
    levels = zip(*(job.url.split("/")[:-1] for job in jobs), strict=False)
    shared = sum(1 for _ in takewhile(lambda names: len(set(names)) == 1, levels))
    for job in jobs:
        job.name = "/".join(job.url.split("/")[shared:])
    # A sweep's jobs stay in its order; sweeps and lone runs go by date.
    began: dict[str, float] = {}
    for job in jobs:
        origin = job.sweep or job.url
        began[origin] = min(began.get(origin, math.inf), job.result.started or math.inf)
    return sorted(jobs, key=lambda job: began[job.sweep or job.url])


def _walk(folder: RunFolder, job: Job, seen: set[str]) -> Iterator[tuple[RunFolder, Job]]:
    """Each run at or under `folder`. `job` is what is known of it, should it be one itself."""
    place = folder.url if "://" in folder.url else os.path.realpath(folder.url)
    if place in seen:
        return
    seen.add(place)
    names = [] if job.sweep else folder.names()
    if job.sweep or (MANIFEST not in names and (REQUEST in names or RESULT in names)):
        job.url = scrub(job.url)
        yield folder, job
        return
    listed: list[tuple[RunFolder, Job]] = []
    # Without a readable manifest, the jobs are still told apart by their requests.
    with contextlib.suppress(Damaged):
        listed = _listed(folder) if MANIFEST in names else []
    for child, known in listed:
        yield from _walk(child, known, seen)
    inner = [name.rstrip("/") for name in names if name.endswith("/") and name[0] != "."]
    for name in sorted(inner, key=lambda name: (name.isdigit() and len(name), name)):
        child = folder.child(name)
        yield from _walk(child, Job(child.url), seen)


def _listed(sweep: RunFolder) -> list[tuple[RunFolder, Job]]:
    manifest = Manifest.read(sweep) or Manifest()
    listed = []
    for name, overrides in manifest.jobs.items():
        pairs = (scrub(override).lstrip("+~").partition("=") for override in overrides)
        given = {key: value if equals else "null" for key, equals, value in pairs}
        child = sweep.child(name)
        listed.append((child, Job(child.url, sweep.url, given, list(manifest.published))))
    return listed


def _read(folder: RunFolder, job: Job) -> Job:
    @contextlib.contextmanager
    def reading(name: str) -> Iterator[None]:
        try:
            yield
        except TooNew:
            raise
        except ExpkitError as error:
            job.damage.append(scrub(str(error).replace(f"{folder.url}/", "")))
        except _DAMAGE as error:
            job.damage.append(scrub(f"{name} is damaged: {error!r}"))

    request = config = None
    with reading(REQUEST):
        if request := folder.read_tree(REQUEST):
            # With defaults, a key that a later expkit added is no difference between nights.
            job.request = _DEFAULTS | dict(leaves(request))
            job.published = job.published or list(job.request["sweep.published"])
    with reading(CONFIG):
        config = folder.read_tree(CONFIG)
    job.config = job.request | dict(leaves(config or {}))
    job.result.status = Status.ERROR  # unless it proves readable
    with reading(RESULT):
        result = folder.result() or Result(status=Status.QUEUED)
        result.operators = list(map(_operator, result.operators))
        job.figures, job.verdict = _figures(result), verdict(result, config or request or {})
        job.result = result
    with reading(PROVENANCE):
        made = folder.read_json(PROVENANCE) or {}
        job.code = made.get("code") and str(made["code"])
        job.commit = str(made["git"]["commit"]) if made.get("git") else None
    with reading(METRICS):
        job.curves = _curves(folder.metrics(), job.result.monitor.name)
    return job


def _operator(stored: dict[str, Any]) -> dict[str, Any]:
    """The one part of a result that is read untyped. A fault must show here, for its job alone."""
    figures = {key: float(stored[key]) for key in ("calls", "self_seconds", "share")}
    return {"name": str(stored["name"]), **figures}


def _figures(result: Result) -> dict[str, float]:
    """Every number that can be folded or compared, by name. What was not measured is absent."""
    timing, epochs, monitor = result.timing, result.epochs, result.monitor
    figures: dict[str, float | None] = {
        RATE: result.samples_per_second or None,
        "startup_seconds": timing.startup_seconds or None,
        "first_step_seconds": timing.first_step_seconds or None,
        "warmup_seconds": timing.warmup_seconds or None,
        "steady_seconds": timing.steady_seconds or None,
        "checkpoint_seconds": timing.checkpoint_seconds or None,
        "total_seconds": result.seconds or None,
    }
    if seconds := sum(epoch.seconds for epoch in epochs):
        whole = max(epoch.samples for epoch in epochs)  # the last may have been cut short
        figures[EPOCH] = fmean(epoch.seconds for epoch in epochs if epoch.samples == whole)
        figures["data_wait"] = sum(epoch.data_wait * epoch.seconds for epoch in epochs) / seconds
    if timing.steady_seconds:
        figures |= {f"{part}_share": share for part, share in shares(result).items()}
    if monitor.name:
        last = result.metrics.get(monitor.name)
        figures[best_of(monitor.name)] = last if monitor.best is None else monitor.best
    return {
        name: float(value)
        for name, value in (figures | result.metrics).items()
        if value is not None
    }


def _curves(rows: list[dict[str, float]], monitor: str) -> dict[str, list[tuple[float, float]]]:
    """The losses and the monitored metric or, where there are none, whatever was logged."""
    logged = sorted(set().union(*rows) - {"step", "epoch", "lr"})
    curves = {}
    for name in [name for name in logged if "loss" in name or name == monitor] or logged:
        points = [(row["step"], row[name]) for row in rows if name in row]
        points = sorted(point for point in points if math.isfinite(sum(point)))
        size = math.ceil(len(points) / CURVE_POINTS) or 1
        pieces = (points[start : start + size] for start in range(0, len(points), size))
        curves[name] = [(piece[-1][0], sum(y / len(piece) for _, y in piece)) for piece in pieces]
    return curves
