"""The same configs run again and again, as on many nights."""

import math
from collections.abc import Iterator
from statistics import median

from expkit.errors import count
from expkit.report.document import Chart, Finding, Series, listing, number
from expkit.report.jobs import RATE, best_of
from expkit.report.study import RUN, Figure, Row, Study

LEAST_NIGHTS = 3
LEAST_CHANGE = {RATE: 0.05}  # smaller changes are not worth a word; for a metric, 1%
DEVIATIONS = 4.5  # median absolute deviations; three standard deviations of a normal spread

History = list[tuple[Row, Figure]]


def _followed(study: Study) -> Iterator[tuple[str, str, str, dict[str, History]]]:
    """Each followed figure's name, title and mode, with its history for each config."""
    figures = [(RATE, "Samples per second", "max")]
    figures += [(best_of(name), f"Best {name}", mode) for name, mode in study.monitors.items()]
    if not study.monitors:
        names = dict.fromkeys(name for job in study.jobs for name in job.result.metrics)
        figures += [(name, name, "") for name in list(names)[:4] if name != RATE]
    for name, title, mode in figures:
        histories = {}
        for rows in study.histories:
            # A night that missed `run.expect` is an ERROR, and the one that most needs showing.
            found = ((row, row.figure(name)) for row in rows if row.job.result.started)
            history = [(row, f) for row, f in found if f and math.isfinite(f.mean)]
            if len(history) > 1:
                emulated = name == RATE and any(row.emulated for row in rows)
                label = rows[0].describe(without=[RUN]) or "this config"
                histories[label + " (emulated)" * emulated] = history
        yield name, title, mode, histories


def charts(study: Study) -> list[Chart]:
    def series(label: str, history: History, colour: int) -> Series:
        points = [(row.job.result.started, figure.mean) for row, figure in history]
        return Series(label, points, colour, [figure.spread for _, figure in history], "both")

    return [
        Chart(
            f"{title}, over time",
            "started (UTC)",
            [series(*pair, colour) for colour, pair in enumerate(histories.items())],
            "dates",
            "from_zero" if name == RATE else "linear",
        )
        for name, title, _, histories in _followed(study)
    ]


def changes(study: Study) -> list[Finding]:
    """Each config's latest figures against its earlier ones."""
    findings, nights = [], 0
    for name, title, mode, histories in _followed(study):
        moved: dict[str, list[str]] = {}
        for label, history in histories.items():
            if len(history) < LEAST_NIGHTS:
                continue
            *earlier, latest = (figure.mean for _, figure in history)
            nights = max(nights, len(history))
            usual = median(earlier)
            scatter = DEVIATIONS * median(abs(value - usual) for value in earlier)
            if abs(latest - usual) > max(scatter, LEAST_CHANGE.get(name, 0.01) * abs(usual)):
                way = "better" if (latest > usual) == (mode == "max") else "worse"
                moved.setdefault(way if mode else "different", []).append(
                    f"{label} has {number(latest)} in {history[-1][0].labels[RUN]}, "
                    f"against a median of {number(usual)} before"
                )
        findings += [
            Finding(
                f"{title} got {way}." if mode else f"{title} changed.",
                f"{listing(cases)}.",
                {"better": "good", "worse": "bad"}.get(way, "warning"),
            )
            for way, cases in moved.items()
        ]
    if nights and not findings:
        text = f"The latest figures are within the usual scatter of {count(nights, 'run')}."
        return [Finding("No change over time.", text, "good")]
    return findings
