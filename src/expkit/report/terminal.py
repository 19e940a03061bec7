"""The report as plain text. A table too wide for the terminal continues below, never cut."""

import shutil
import sys
import textwrap
from collections.abc import Iterator
from itertools import zip_longest

from expkit.report.document import EMULATED_MARK, Document, Table, plain

GAP = "  "
LEAST_WRAPPED = 24  # the narrowest that a column of prose gets


def show(document: Document) -> None:
    text = render(document, max(40, shutil.get_terminal_size().columns), sys.stdout.isatty())
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), flush=True)


def render(document: Document, width: int, styled: bool = False) -> str:
    def heading(text: str) -> list[str]:
        return ["", *(f"\x1b[1m{line}\x1b[0m" if styled else line for line in _wrap(text, width))]

    lines = []
    for table in document.tables:
        if not table.detail:
            lines += [*heading(table.title), *_table(table, width)]
            lines += [line for note in table.notes for line in _wrap(note, width)]
    if document.findings:  # last, since the end is what stays on the screen
        lines += heading("Conclusions")
    for finding in document.findings:
        mark = "!" if finding.tone in ("bad", "warning") else "-"
        first, *rest = _wrap(f"{finding.headline} {finding.text}", width - 2)
        lines += [f"{mark} {first}", *(f"  {line}" for line in rest)]
    return "\n".join(lines)


def _wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(plain(text), width, break_on_hyphens=False) or [""]


class _Column:
    def __init__(self, header: str, cells: list[str], numeric: bool = False) -> None:
        self.header, self.cells, self.numeric = plain(header), cells, numeric
        self._longest = max(map(len, cells))
        self.most = sys.maxsize  # the width at which text wraps

    @classmethod
    def of(cls, table: Table, at: int) -> "_Column":
        cells = [row[at] for row in table.rows]
        if not table.is_numeric(at):
            return cls(table.headers[at], [str(cell) for cell in cells])
        # Marks and asides get room of their own, so that the figures line up.
        marks = max(cell.emulated for cell in cells)
        asides = max(len(cell.aside) + 1 if cell.aside else 0 for cell in cells)
        texts = [
            cell.text + (EMULATED_MARK * cell.emulated).ljust(marks) + cell.aside.rjust(asides)
            for cell in cells
        ]
        return cls(table.headers[at], texts, numeric=True)

    @property
    def width(self) -> int:
        needed = max(self._longest, *map(len, self.header.split()), 1)
        return max(min(needed, self.most), self._longest * self.numeric)

    def lines(self, text: str, width: int) -> list[str]:
        parts = [text] if len(text) <= width else _wrap(text, width)
        return [part.rjust(width) if self.numeric else part.ljust(width) for part in parts]


def _span(columns: list[_Column]) -> int:
    return sum(column.width + len(GAP) for column in columns) - len(GAP)


def _table(table: Table, width: int) -> Iterator[str]:
    """Gives up, in turn: keys' sections, long lines of prose, spare columns, and one piece."""
    columns = [_Column.of(table, at) for at in range(len(table.headers))]
    keys, rest = columns[: table.keys], columns[table.keys :]
    if _span(columns) > width:
        endings = [key.header.rpartition(".")[2] for key in keys]
        for key, ending in zip(keys, endings, strict=True):
            if endings.count(ending) == 1 and ending not in ("name", "_target_"):
                key.header = ending
    for most in range(width, LEAST_WRAPPED - 1, -1):
        for column in columns:
            column.most = most
        if _span(columns) <= width:
            break
    for dropped in range(len(table.spare) + 1):
        kept = [column for column in rest if column.header not in table.spare[:dropped]]
        if kept and _span(keys + kept) <= width:
            yield from _panel(keys + kept)
            return
    if _span(keys) > width / 2:
        keys, rest = [_Column("#", [str(at + 1) for at in range(len(table.rows))], True)], columns
    panel: list[_Column] = []
    for column in rest:
        if panel and _span([*keys, *panel, column]) > width:
            yield from [*_panel(keys + panel), ""]
            panel = []
        panel.append(column)
    yield from _panel(keys + panel)


def _panel(columns: list[_Column]) -> Iterator[str]:
    widths = [column.width for column in columns]

    def lines(texts: list[str], from_below: bool = False) -> list[str]:
        step = -1 if from_below else 1
        cells = zip(columns, texts, widths, strict=True)
        parts = zip_longest(
            *(c.lines(text, width)[::step] for c, text, width in cells), fillvalue=""
        )
        return [GAP.join(map(str.ljust, line, widths)).rstrip() for line in parts][::step]

    yield from lines([column.header for column in columns], from_below=True)
    yield GAP.join("-" * width for width in widths)
    for texts in zip(*(column.cells for column in columns), strict=True):
        yield from lines(list(texts))
