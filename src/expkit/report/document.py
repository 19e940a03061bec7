"""A report's content, apart from its format. Every string here is plain text."""

import math
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from expkit.report.study import Figure

EMULATED_MARK = "*"
EMULATED_NOTE = f"{EMULATED_MARK} Emulated: read from a local stand-in for the bucket."

_CONTROLS = re.compile(r"\x1b\[[\d;]*[A-Za-z]|[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass
class Cell:
    text: str = ""
    aside: str = ""  # a spread or a ratio, after the text
    numeric: bool = False
    emulated: bool = False
    tone: str = ""  # good, bad, warning, or a verdict's limit
    bar: dict[str, float] = field(default_factory=dict)  # each part's share of the full width

    def __str__(self) -> str:
        return plain(f"{self.text}{EMULATED_MARK * self.emulated} {self.aside}")


@dataclass
class Table:
    title: str
    headers: list[str]
    rows: list[list[Cell]]
    keys: int  # how many of the first columns name the row
    notes: list[str] = field(default_factory=list)
    detail: bool = False  # left out of the terminal
    spare: list[str] = field(default_factory=list)  # columns that a narrow terminal may leave out

    def __post_init__(self) -> None:
        """Drops the columns that no row fills."""
        filled = [
            at
            for at in range(len(self.headers))
            if at < self.keys or any(row[at].text or row[at].bar for row in self.rows)
        ]
        self.headers = [self.headers[at] for at in filled]
        self.rows = [[row[at] for at in filled] for row in self.rows]
        if any(cell.emulated for row in self.rows for cell in row):
            self.notes = [*self.notes, EMULATED_NOTE]

    def is_numeric(self, column: int) -> bool:
        return any(row[column].numeric for row in self.rows)

    @property
    def is_empty(self) -> bool:
        return not self.rows or len(self.headers) == self.keys


@dataclass
class Series:
    name: str
    points: list[tuple[float, float]]
    colour: int | None = None  # None is grey, behind the others and outside the legend
    spreads: list[float | None] = field(default_factory=list)
    style: str = "line"  # line, dots, both or guide


@dataclass
class Chart:
    title: str
    x_label: str
    series: list[Series]
    x_scale: str = "linear"  # linear, count, dates, or wide: logarithmic if the values need it
    y_scale: str = "linear"  # linear, from_zero or wide
    note: str = ""
    x_names: list[str] = field(default_factory=list)  # for x = 0, 1, ..., in place of numbers


@dataclass
class Finding:
    headline: str
    text: str = ""
    tone: str = ""  # good for an answer, bad or warning for trouble


@dataclass
class Document:
    title: str
    facts: list[str]
    findings: list[Finding]
    tables: list[Table]
    charts: list[Chart]


def plain(text: str) -> str:
    """On one line, and without the control codes that a terminal would obey."""
    return " ".join(_CONTROLS.sub(" ", text).split())


def number(value: float, digits: int = 3, like: float | None = None) -> str:
    """To `digits` significant digits or, given `like`, to as many decimals as that would get."""
    size = abs(value if like is None else like)
    if not math.isfinite(size) or not 1e-4 <= size < 1e12:
        return f"{value:.{digits}g}"
    decimals = max(0, digits - 1 - max(-1 if size >= 0.01 else -4, math.floor(math.log10(size))))
    return f"{value:,.{decimals}f}"


def figure_cell(figure: Figure | None, digits: int = 3, emulated: bool = False) -> Cell:
    if figure is None:
        return Cell(numeric=True)
    spread = "" if figure.spread is None else f"±{number(figure.spread, digits, figure.mean)}"
    counted = figure.mean.is_integer() and abs(figure.mean) > 1 and not figure.spread
    return Cell(
        number(figure.mean, 1 if counted and digits > 3 else digits), spread, True, emulated
    )


def share_cell(share: float | None, emulated: bool = False) -> Cell:
    return Cell(numeric=True) if share is None else Cell(f"{share:.0%}", "", True, emulated)


def date(seconds: float, pattern: str = "%Y-%m-%d %H:%M") -> str:
    return time.strftime(pattern, time.gmtime(seconds))


def listing(names: Iterable[str], most: int = 3, separator: str = "; ") -> str:
    unique: Sequence[str] = list(dict.fromkeys(names))
    more = f" and {len(unique) - most} more" if len(unique) > most else ""
    return separator.join(unique[:most]) + more
