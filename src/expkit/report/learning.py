"""The answers of a sweep over what is learned: the winner, and the curves."""

from collections.abc import Sequence

from expkit.cells import as_number
from expkit.report.axes import is_about_learning
from expkit.report.document import Chart, Finding, Series, figure_cell, listing
from expkit.report.jobs import best_of
from expkit.report.study import Figure, Row, Study, brief, margin

MOST_COLOURS = 8
HIGHLIGHTED = 5  # where there are more rows than colours
MOST_CHARTS = 4  # of one kind

_TEST_SET = ("task.name", "dataset.name", "dataset.path", "dataset.val", "dataset.val_fraction")


def ranking(study: Study) -> dict[Row, Figure]:
    """The finished rows, best first. Empty unless they were scored alike and learned unalike."""
    followers = [axis for tied in study.ties.values() for axis in tied]
    if len(study.monitors) != 1 or not any(map(is_about_learning, study.swept + followers)):
        return {}
    [(name, mode)] = study.monitors.items()
    scores = {row: score for row in study.latest if (score := row.sound(best_of(name)))}
    if len({str([row.job.request.get(key) for key in _TEST_SET]) for row in scores}) > 1:
        return {}
    sign = -1 if mode == "max" else 1
    return dict(sorted(scores.items(), key=lambda pair: sign * pair[1].mean))


def winner(study: Study, ranked: dict[Row, Figure]) -> list[Finding]:
    if len(ranked) < 2:
        return []
    (best, top), (second, next_best), *_ = ranked.items()
    [name] = study.monitors
    text = f"{name} reached {figure_cell(top, 4)}, the best of {len(ranked)} configs, in folder"
    text += f"{'s' * (len(best.counted) > 1)} {listing((job.name for job in best.counted), 1)}. "
    if top.mean == next_best.mean:
        text += f"It ties with {second.name}."
    else:
        text += f"Next is {second.name}, with {figure_cell(next_best, 4)}"
        noise = margin(top, next_best, ranked.values())
        if noise is None:
            text += "; add seed=0,1,2 to tell that gap from noise."
        else:
            text += ", within noise of it." if abs(top.mean - next_best.mean) <= noise else "."
    settings = " ".join(f"{key}={brief(value)}" for key, value in (best.labels | best.tied).items())
    return [Finding(f"Winner: {settings}.", text, "good")]


def search_charts(study: Study, ranked: dict[Row, Figure]) -> list[Chart]:
    """The score against each numeric axis that has enough values to show a shape."""
    charts = []
    for axis in filter(is_about_learning, study.swept):
        places = {row: x for row in ranked if (x := as_number(row.labels[axis])) is not None}
        values = sorted(set(places.values()))
        if len(values) < 3:
            continue
        names = []
        if len(values) <= MOST_COLOURS:  # a grid's few values are spaced evenly, zero included
            names = [f"{value:.4g}" for value in values]
            places = {row: values.index(x) for row, x in places.items()}
        best = next(iter(ranked))
        series = [
            Series(row.name, [(x, ranked[row].mean)], 0 if row is best else None, style="dots")
            for row, x in places.items()
        ]
        title = f"Best {next(iter(study.monitors))}, by {axis}"
        charts.append(Chart(title, axis, series, "count" if names else "wide", "wide", "", names))
    return charts[:MOST_CHARTS]


def curves(study: Study, ranked: Sequence[Row]) -> list[Chart]:
    """A line for each job, in its row's colour."""
    rows, note = study.latest, ""
    coloured = rows
    if len(rows) > MOST_COLOURS:
        coloured = list(ranked or rows)[:HIGHLIGHTED]
        which = "best" if ranked else "first"
        note = f"The {which} {len(coloured)} are in colour. Point at a line for its name."
    colours = {row: at for at, row in enumerate(coloured)}
    names = dict.fromkeys(name for row in rows for job in row.jobs for name in job.curves)
    charts = []
    for name in list(names)[:MOST_CHARTS]:
        series = [
            Series(row.name, points, colours.get(row), style="line" if points[1:] else "dots")
            for row in rows
            for job in row.jobs
            if (points := job.curves.get(name))
        ]
        alike = len(series) > 1 and all(line.points == series[0].points for line in series)
        scale = "wide" if "loss" in name else "linear"
        said = "The curves are identical, so one covers the rest." if alike else note
        charts.append(Chart(name, "step", series, "count", scale, said))
    return charts
