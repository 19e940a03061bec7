"""Others' figures, matched to the rows that reproduce them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from expkit.cells import as_number
from expkit.report.axes import show, value_of
from expkit.report.document import Cell, Table, figure_cell
from expkit.report.jobs import EPOCH, RATE, Job, best_of
from expkit.report.study import Figure, Row
from expkit.report.tables import Columns, by_row

TITLES = {EPOCH: "Seconds per epoch", RATE: "Samples per second"}


@dataclass
class Published:
    figure: Figure
    hardware: str
    source: str


def published_for(row: Row) -> dict[str, Published]:
    """By figure name. Where entries overlap, the first counts."""
    found: dict[str, Published] = {}
    if row.job.request.get("run.probe"):
        return found
    for entry in row.job.published:
        when, figures = (_mapping(entry, key) for key in ("when", "figures"))
        if not all(_matches(row.job, str(key), value) for key, value in when.items()):
            continue
        for name, value in figures.items():
            if (amount := as_number(str(value))) is not None:
                hardware, source = (str(entry.get(key) or "") for key in ("hardware", "source"))
                found.setdefault(str(name), Published(Figure(amount), hardware, source))
    return found


def _mapping(entry: Any, key: str) -> dict[Any, Any]:
    value = entry.get(key) if isinstance(entry, dict) else None
    return value if isinstance(value, dict) else {}


def _matches(job: Job, key: str, wanted: Any) -> bool:
    """As asked or as settled, so that `strategy: ddp` also finds an `auto` that became it."""
    settled = job.config.get(key, job.config.get(f"{key}.name"))
    if key in job.config and settled == wanted:
        return True
    return show(wanted) in (value_of(job, key), show(settled))


def beside_ours(rows: Sequence[Row]) -> list[Table]:
    theirs = {row: published_for(row) for row in rows}
    names = dict.fromkeys(name for found in theirs.values() for name in found)
    return [
        _table(name, {row: found[name] for row, found in theirs.items() if name in found})
        for name in names
    ]


def _table(name: str, theirs: dict[Row, Published]) -> Table:
    timed = name in TITLES or name.endswith("_seconds")

    def ours(row: Row) -> Cell:
        figure = row.sound(name) or row.sound(best_of(name))
        cell = figure_cell(figure, 3 if timed else 4, timed and row.emulated)
        cell.text = cell.text or "-"
        return cell

    columns: Columns = {
        "ours": ours,
        "published": lambda row: Cell(f"{theirs[row].figure.mean:,g}", numeric=True),
    }
    notes = []
    for header, by in (
        ("ours ran on", {row: Cell(row.job.result.hardware) for row in theirs}),
        ("theirs ran on", {row: Cell(entry.hardware) for row, entry in theirs.items()}),
    ):
        if len(kinds := {cell.text for cell in by.values()} - {""}) == 1:
            notes.append(f"{header.capitalize()} {kinds.pop()}.")
        else:
            columns[header] = by.__getitem__
    sources = dict.fromkeys(entry.source for entry in theirs.values() if entry.source)
    notes += [f"Source: {source}" for source in sources]
    return by_row(f"{TITLES.get(name, name)}, ours and published", list(theirs), columns, notes)
