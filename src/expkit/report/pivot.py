"""One figure laid out with an axis across the top, and each cell's ratio to its line's first."""

from collections.abc import Callable, Sequence

from expkit.report.axes import in_order, is_about_learning, is_about_speed
from expkit.report.document import Cell, Table, figure_cell, listing
from expkit.report.jobs import EPOCH, RATE, best_of
from expkit.report.published import TITLES, published_for
from expkit.report.study import Figure, Row, Study, brief, grouped

MOST_COLUMNS = 8
MOST_LINES = 50
NOTABLE_RATIO = 1.1
TIMES = "\N{MULTIPLICATION SIGN}"


def pivots(study: Study) -> list[Table]:
    rows, tables = study.latest, []
    if layout := _layout(rows, is_about_speed):
        theirs = {row: published_for(row) for row in layout[1]}
        name = EPOCH if any(EPOCH in found for found in theirs.values()) else RATE
        mode = "min" if name == EPOCH else "max"
        tables.append(_pivot(TITLES[name], *layout, lambda row: row.sound(name), mode, timed=True))
        known = {row: found[name] for row, found in theirs.items() if name in found}
        if len(known) > 1:
            hardware = listing(filter(None, (entry.hardware for entry in known.values())), 3, ", ")
            title = f"{TITLES[name]} as published" + f" ({hardware})" * bool(hardware)
            tables.append(
                _pivot(title, layout[0], list(known), lambda row: known[row].figure, mode)
            )
    if study.monitors and (layout := _layout(rows, is_about_learning)):
        monitor, mode = next(iter(study.monitors.items()))
        best = best_of(monitor)
        tables.append(_pivot(f"Best {monitor}", *layout, lambda row: row.sound(best), mode, 4))
    return tables


def _layout(rows: Sequence[Row], suits: Callable[[str], bool]) -> tuple[str, Sequence[Row]] | None:
    """The axis to go across, if one gives a grid that is at least half full."""
    options = [(axis, rows) for axis in reversed(rows[0].labels) if suits(axis)]
    options.sort(key=lambda option: len({row.labels[option[0]] for row in rows}))
    if "data" in rows[0].labels and "storage" not in rows[0].labels and suits("data"):
        options.insert(0, ("storage", [_split_data(row) for row in rows]))
    for axis, labelled in options:
        columns = {row.labels[axis] for row in labelled}
        lines = {row.apart_from([axis]) for row in labelled}
        cells = len({tuple(row.labels.values()) for row in labelled})
        fits = 1 < len(columns) <= MOST_COLUMNS and 1 < len(lines) <= MOST_LINES
        full = cells / (len(columns) * len(lines)) >= 0.5 and cells / len(lines) >= 1.5
        if fits and full and cells == len(rows):
            return axis, labelled
    return None


def _split_data(row: Row) -> Row:
    """`data=wds_gcs` as a layout and a storage, so that a cloud cell meets its local one."""
    layout, _, storage = row.labels["data"].partition("_")
    labels = dict(row.apart_from(["data"])) | {"data.layout": layout, "storage": storage}
    return Row(labels, row.jobs, row.tied)


def _pivot(
    title: str,
    axis: str,
    rows: Sequence[Row],
    figure_of: Callable[[Row], Figure | None],
    mode: str,
    digits: int = 3,
    timed: bool = False,
) -> Table:
    values = sorted(in_order(row.labels[axis] for row in rows), key=lambda value: value != "local")
    lines = []
    for labels, line in grouped(rows, lambda row: row.apart_from([axis])).items():
        by_value = {row.labels[axis]: row for row in line}
        first = figure_of(by_value[values[0]]) if values[0] in by_value else None
        cells = [Cell(brief(label)) for _, label in labels]
        for value in values:
            row = by_value.get(value)
            if row is None or (figure := figure_of(row)) is None:
                cells.append(Cell("-" if row else "", numeric=True))
                continue
            cell = figure_cell(Figure(figure.mean), digits, timed and row.emulated)
            if first and first.mean > 0 and figure.mean > 0 and value != values[0]:
                ratio = figure.mean / first.mean
                cell.aside = f"({ratio:.2f}{TIMES})"
                if max(ratio, 1 / ratio) > NOTABLE_RATIO:
                    cell.tone = "good" if (ratio > 1) == (mode == "max") else "bad"
            cells.append(cell)
        lines.append(cells)
    keys = [name for name in rows[0].labels if name != axis]
    better = "higher" if mode == "max" else "lower"
    note = f"Ratios are to {axis}={brief(values[0])} in the same line; {better} is better."
    if len({row.labels[axis] for row in rows if figure_of(row)}) < 2:  # nothing to compare
        lines = []
    return Table(f"{title}, by {axis}", [*keys, *map(brief, values)], lines, len(keys), [note])
