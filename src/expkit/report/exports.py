"""A line for each job, unrounded: CSV for a spreadsheet, and JSON Lines for BigQuery."""

import csv
import io
import json
import math
from collections.abc import Iterable
from typing import Any

from expkit.cells import inert
from expkit.report.axes import show
from expkit.report.document import date
from expkit.report.jobs import EPOCH, RATE, Job, best_of
from expkit.report.study import Study

FIGURES = (
    RATE,
    EPOCH,
    "data_wait",
    "startup_seconds",
    "first_step_seconds",
    "warmup_seconds",
    "steady_seconds",
    "checkpoint_seconds",
    "total_seconds",
    "storage_share",
    "decoding_share",
    "communication_share",
    "model_share",
)


def as_csv(study: Study) -> str:
    lines = []
    for job in study.jobs:
        ours = _record(job) | {"notes": " ".join(job.result.notes)}
        ours |= {f"{name}_cache": state for name, state in job.result.caches.items()}
        first = {"job": job.name, **study.settings[job]}
        metrics = {
            f"metrics.{name}" if name in ours or name in first else name: job.figures.get(name)
            for name in job.result.metrics
        }
        lines.append((first | {"status": ours["status"]}, metrics, ours))
    headers = {name: 0 for part in zip(*lines, strict=True) for line in part for name in line}
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(inert, headers))
    for first, metrics, ours in lines:
        writer.writerow(map(inert, map((ours | metrics | first).get, headers)))
    return text.getvalue()


def as_json_lines(study: Study) -> str:
    """Every line has the same fields, whatever the task, so that one table takes all nights."""

    def pairs(items: Iterable[tuple[str, Any]]) -> list[dict[str, Any]]:
        return [{"name": name, "value": value} for name, value in items]

    lines = []
    for job in study.jobs:
        config = (pair for pair in job.config.items() if not pair[0].startswith("sweep."))
        record = {name: _finite(value) for name, value in _record(job).items()} | {
            "metrics": pairs((name, _finite(job.figures.get(name))) for name in job.result.metrics),
            "overrides": pairs(job.overrides.items()),
            "config": pairs((key, show(value)) for key, value in config),
            "caches": pairs(job.result.caches.items()),
            "notes": job.result.notes,
        }
        lines.append(json.dumps(record, allow_nan=False) + "\n")
    return "".join(lines)


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _record(job: Job) -> dict[str, Any]:
    result = job.result
    return {
        "status": str(result.status),
        "monitor": result.monitor.name or None,
        "monitor_best": job.figures.get(best_of(result.monitor.name)),
        **{name: job.figures.get(name) for name in FIGURES},
        "verdict": job.verdict and job.verdict.limit,
        "advice": job.verdict and job.verdict.advice,
        "emulated": bool(result.emulated),
        "probe": result.probe,
        "world_size": result.world_size,
        "steps": result.steps,
        "data_fingerprint": result.data_fingerprint,
        "ran_on": result.hardware or None,
        "code": job.code,
        "git_commit": job.commit,
        "started": date(result.started, "%Y-%m-%dT%H:%M:%SZ") if result.started else None,
        "error": job.cause or None,
        "folder": job.url,
    }
