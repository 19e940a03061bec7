"""Puts a study's findings, tables and charts in reading order."""

from collections.abc import Sequence

from expkit.config.secrets import scrub
from expkit.errors import count
from expkit.report import checks, learning, speed, tables, trend
from expkit.report.axes import ABSENT, value_of
from expkit.report.document import Document, date, listing
from expkit.report.pivot import pivots
from expkit.report.published import beside_ours
from expkit.report.study import RUN, Study, grouped

SORTED_FROM = 13  # rows; a shorter search is easier to read in the order of its axes


def compose(study: Study, places: Sequence[str]) -> Document:
    workers, scaling = speed.worker_lines(study), speed.scaling_lines(study)
    ranked = learning.ranking(study)
    rows = study.rows
    if RUN in study.axes:  # the newest folder first
        rows = [
            row for same in [*grouped(rows, lambda r: r.labels[RUN]).values()][::-1] for row in same
        ]
    elif len(ranked) >= SORTED_FROM:
        rows = [*ranked, *(row for row in study.latest if row not in ranked)]

    findings = [
        *trend.changes(study),
        *learning.winner(study, ranked),
        *speed.recommend_workers(workers),
        *speed.fastest(study),
        *speed.judge_scaling(scaling),
        *speed.ceilings(study),
        *checks.unfinished(study),
        *checks.limits(study),
        *checks.batches(study),
        *checks.fairness(study),
        *checks.ties(study),
        *checks.notes(study),
    ]
    main = [
        tables.overview(study, rows, speed.efficiencies(scaling)),
        *pivots(study),
        *beside_ours(study.latest),
        tables.trouble(study),
        *tables.operators(study.latest),
    ]
    details = [
        tables.timing(rows),
        tables.advice(rows),
        tables.metrics(study, rows),
        tables.conditions(rows),
    ]
    for table in details:
        table.detail = True
    charts = [
        *trend.charts(study),
        *speed.charts(workers, scaling),
        *learning.search_charts(study, ranked),
        *learning.curves(study, list(ranked)),
    ]
    return Document(
        listing((scrub(place).rstrip("/").rpartition("/")[2] for place in places), 3, ", "),
        _facts(study),
        findings,
        [table for table in main + details if not table.is_empty],
        [chart for chart in charts if chart.series],
    )


def _facts(study: Study) -> list[str]:
    """What all the jobs have in common."""
    facts = [count(len(study.jobs), "job")]
    for group in ("experiment", "task", "model", "dataset"):
        values = {value_of(job, group) for job in study.jobs if job.request}
        if len(values) == 1 and values.isdisjoint((ABSENT, "null")):
            facts.append(f"{group}={values.pop()}")
    facts.append(listing(filter(None, (job.result.hardware for job in study.jobs)), 2))
    if starts := [job.result.started for job in study.jobs if job.result.started]:
        first, last = date(min(starts)), date(max(starts))
        facts.append(f"{first} UTC" if first[:10] == last[:10] else f"{first[:10]} to {last[:10]}")
    return list(filter(None, facts))
