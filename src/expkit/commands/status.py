"""Say how a run, a sweep or a `run.status_dir` stands.

expkit status outputs/2027-01-04/10-15-00-3fa2c1
expkit status gs://BUCKET/nightly --wait"""

import argparse
import json
import time
from collections import Counter
from datetime import timedelta
from typing import Any

from expkit.commands.arguments import add_folder, folder_at
from expkit.config.secrets import scrub
from expkit.runs.result import Result, Status
from expkit.runs.standing import RUN, SWEEP, Standing, standing_of, wait_for_end


def configure(parser: argparse.ArgumentParser) -> None:
    add_folder(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--wait", action="store_true", help="wait for the end; exit 0 only if it is COMPLETE"
    )


def run(arguments: argparse.Namespace) -> int:
    folder = folder_at(arguments.folder, arguments.overrides)
    if arguments.wait:
        wait_for_end(folder)
    standing = standing_of(folder)
    print(json.dumps(_values(standing), indent=1) if arguments.json else describe(standing))
    return int(arguments.wait and standing.result.status != Status.COMPLETE)


def describe(standing: Standing) -> str:
    result, jobs = standing.result, standing.jobs
    facts = _facts(result) if standing.kind == RUN else []
    if jobs:
        counts = Counter(job.result.status for job in jobs.values())
        facts = [", ".join(f"{count} {status}" for status, count in counts.items())]
    if result.started:
        facts.append(time.strftime("started %Y-%m-%d %H:%M:%S", time.localtime(result.started)))
    lines = [f"{result.status}  {result.folder}", "  ".join(facts), result.error]
    width = max(map(len, jobs), default=0)
    for name, job in jobs.items():
        first_line = (job.result.error or "").partition("\n")[0]
        cells = [f"{name:>{width}}", f"{job.result.status:<8}", " ".join(job.overrides)]
        lines.append("  ".join(filter(None, [*cells, *_facts(job.result), first_line])))
    return scrub("\n  ".join(filter(None, lines)))


def _facts(result: Result) -> list[str]:
    if result.status == Status.QUEUED:
        return []
    facts = [f"{result.steps} steps"]
    if result.seconds:
        facts.append(str(timedelta(seconds=round(result.seconds))))
    shown = dict.fromkeys(["train/loss", result.monitor.name])
    return facts + [
        f"{name} {result.metrics[name]:.4f}" for name in shown if name in result.metrics
    ]


def _values(standing: Standing) -> dict[str, Any]:
    result = standing.result
    values = {
        "status": result.status,
        "kind": standing.kind,
        "folder": scrub(result.folder),
        "started": result.started or None,
        "error": result.error,
    }
    if standing.kind == RUN:
        return values | {
            "steps": result.steps,
            "seconds": result.seconds,
            "metrics": result.metrics,
        }
    jobs = [
        {"name": name, "overrides": job.overrides, **_values(job)}
        for name, job in standing.jobs.items()
    ]
    return values | {"jobs": jobs} if standing.kind == SWEEP else values
