"""The tables with a line for each row or job."""

from collections.abc import Callable, Sequence
from typing import Any

from expkit.report.axes import is_about_learning, is_about_speed
from expkit.report.document import Cell, Table, figure_cell, listing, number, share_cell
from expkit.report.jobs import EPOCH, RATE, Job, best_of
from expkit.report.study import Row, Study, brief

MOST_METRICS = 3  # in the main table, for jobs that monitor none
MOST_OPERATORS = 10
MOST_PROFILES = 8
PARTS = ("storage", "decoding", "communication", "model")

Columns = dict[str, Callable[[Row], Cell]]


def by_row(title: str, rows: Sequence[Row], columns: Columns, notes: Sequence[str] = ()) -> Table:
    """A table that names each row by its labels."""
    axes = list(rows[0].labels) if rows else []
    lines = [
        [Cell(brief(label)) for label in row.labels.values() or [row.name]]
        + [cell(row) for cell in columns.values()]
        for row in rows
    ]
    return Table(title, [*(axes or ["job"]), *columns], lines, len(axes) or 1, list(notes))


def speed(name: str) -> Callable[[Row], Cell]:
    return lambda row: figure_cell(row.figure(name), emulated=row.emulated)


def metric(name: str) -> Callable[[Row], Cell]:
    return lambda row: figure_cell(row.figure(name), digits=4)


def overview(study: Study, rows: Sequence[Row], efficiency: dict[str, float]) -> Table:
    """`efficiency` is by the folder of a row's job."""
    fastest = max((found.mean for row in rows if (found := row.sound(RATE))), default=0.0)

    def rate(row: Row) -> Cell:
        cell = speed(RATE)(row)
        if len(rows) > 1 and fastest and (figure := row.sound(RATE)):
            cell.bar = {"rate": figure.mean / fastest}
        return cell

    columns: Columns = {}
    notes = []
    if not all(row.complete for row in rows):
        columns["status"] = _status
    if any(len(row.jobs) > 1 for row in rows):
        columns["n"] = _count
        notes.append("Mean ± standard deviation over n finished repeats or seeds.")
    names = [best_of(name) for name in study.monitors] or _metric_names(study)[:MOST_METRICS]
    columns |= {name: metric(name) for name in names}
    columns["samples/s"] = rate
    if any(map(is_about_speed, study.swept)) or len(rows) == 1:
        columns["s/epoch"] = speed(EPOCH)
    columns["scaling"] = lambda row: share_cell(efficiency.get(row.job.url), row.emulated)
    columns["limit"] = _limit
    if not fastest:
        columns["seconds"] = speed("total_seconds")
    if efficiency:
        notes.append("Scaling is the rate per process, against that of the fewest processes.")
    timed = [job.result for job in study.jobs if job.result.epochs and RATE in job.figures]
    if short := sum(result.timing.steady_samples_per_second is None for result in timed):
        which = "The" if short == len(study.jobs) else f"For {short} of the jobs, the"
        notes.append(f"{which} rate includes warm-up: there were too few steps for a steady one.")
    table = by_row("Jobs", rows, columns, notes)
    if table.is_empty:
        return by_row("Jobs", rows, {"status": _status}, notes)
    about_learning = not study.swept or any(map(is_about_learning, study.swept))
    table.spare = ["s/epoch"] if about_learning else [*names, "s/epoch"]
    return table


def _status(row: Row) -> Cell:
    status = row.job.result.status
    return Cell(status, tone={"COMPLETE": "", "ERROR": "bad"}.get(status, "warning"))


def _count(row: Row) -> Cell:
    done, asked = sum(job.complete for job in row.jobs), len(row.jobs)
    if done == asked:
        return Cell(str(done), numeric=True)
    return Cell(f"{done}/{asked}", numeric=True, tone="bad")


def _limit(row: Row) -> Cell:
    return Cell(row.verdict.limit, tone=row.verdict.limit) if row.verdict else Cell()


def _metric_names(study: Study) -> list[str]:
    return list(dict.fromkeys(name for job in study.jobs for name in job.result.metrics))


def timing(rows: Sequence[Row]) -> Table:
    def split(row: Row) -> Cell:
        parts = {part: row.figure(f"{part}_share") for part in PARTS}
        return Cell(bar={part: share.mean for part, share in parts.items() if share})

    def share(part: str) -> Callable[[Row], Cell]:
        def cell(row: Row) -> Cell:
            figure = row.figure(f"{part}_share")
            return share_cell(figure.mean if figure else None, row.emulated and part == "storage")

        return cell

    columns: Columns = {
        "": split,
        "start-up s": speed("startup_seconds"),
        "first step s": speed("first_step_seconds"),
        "warm-up s": speed("warmup_seconds"),
        "steady s": speed("steady_seconds"),
        "saving s": speed("checkpoint_seconds"),
        "total s": speed("total_seconds"),
        **{part: share(part) for part in PARTS},
    }
    note = (
        "The first step includes compilation, and warm-up includes the first step. "
        "The shares, like the rate, are of the steady time alone."
    )
    return by_row("Where the time went", rows, columns, [note])


def conditions(rows: Sequence[Row]) -> Table:
    """What each row ran on and with, for judging whether a comparison is fair."""

    def all_of(value: Callable[[Job], str | None]) -> Callable[[Row], Cell]:
        return lambda row: Cell(listing(filter(None, map(value, row.jobs)), 2, ", "))

    def cache(name: str) -> Callable[[Row], Cell]:
        return all_of(lambda job: job.result.caches.get(name))

    caches = dict.fromkeys(name for row in rows for job in row.jobs for name in job.result.caches)
    columns = {f"{name} cache": cache(name) for name in caches} | {
        "batches": all_of(lambda job: (job.result.data_fingerprint or "")[:8]),
        "code": all_of(lambda job: (job.code or "")[:8]),
        "ran on": all_of(lambda job: job.result.hardware),
        "folder": all_of(lambda job: job.name),
    }
    note = "Caches are as each job found them. Equal hashes mean equal batches, or equal code."
    return by_row("Conditions", rows, columns, [note])


def metrics(study: Study, rows: Sequence[Row]) -> Table:
    return by_row("Final metrics", rows, {name: metric(name) for name in _metric_names(study)})


def advice(rows: Sequence[Row]) -> Table:
    advised = {row: Cell(row.verdict.advice) for row in rows if row.verdict}
    return by_row(
        "What to try next", list(advised), {"limit": _limit, "advice": advised.__getitem__}
    )


def trouble(study: Study) -> Table:
    lines = [
        [Cell(study.title(job)), _status(Row({}, [job])), Cell(job.cause)]
        for job in study.jobs
        if job.cause
    ]
    return Table("Unfinished or damaged", ["job", "status", "cause"], lines, 1)


def operators(rows: Sequence[Row]) -> list[Table]:
    def line(operator: dict[str, Any]) -> list[Cell]:
        share = share_cell(operator["share"])
        share.bar = {"rate": operator["share"]}
        return [
            Cell(operator["name"]),
            Cell(f"{operator['calls']:,.0f}", numeric=True),
            Cell(number(operator["self_seconds"] * 1e3), numeric=True),
            share,
        ]

    profiled = [row for row in rows if row.job.result.operators]
    return [
        Table(
            f"Top operators: {row.name}",
            ["operator", "calls", "own ms", "share"],
            [line(operator) for operator in row.job.result.operators[:MOST_OPERATORS]],
            keys=1,
            detail=len(profiled) > 1,
        )
        for row in profiled[:MOST_PROFILES]
    ]
