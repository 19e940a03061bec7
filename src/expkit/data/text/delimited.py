"""CSV and TSV text to rows of cells."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import dropwhile, islice

from expkit.errors import InputError

PREVIEW = 200  # the lines from which the format is learnt
MOST_CELL = 1 << 24
DELIMITERS = ",;\t|"

Lines = Callable[[], Iterator[str]]  # each call starts from the top
Row = tuple[int, list[str]]  # with the line where it begins


def delimited_rows(
    lines: Lines, where: str, usual: str, is_header: Callable[[list[str]], bool]
) -> Iterator[Row]:
    """The rows that are not empty. `usual` is the delimiter that the file's name suggests."""
    csv.field_size_limit(MOST_CELL)
    preview = list(islice(lines(), PREVIEW))

    def fit(delimiter: str) -> tuple[bool, float, bool]:
        rows = [row for row in csv.reader(preview, delimiter=delimiter) if "".join(row).strip()]
        header = next(filter(is_header, rows), [])
        widths = Counter(len(row) for row in rows if len(row) > 1)
        even = max(widths.values(), default=0) / max(len(rows), 1)
        return bool(header), even * (len(header) != 1), delimiter == usual

    delimiter = max(DELIMITERS, key=fit)
    headers = [line for line in preview if is_header(line.split("\t"))]
    literal = delimiter == "\t" and _has_stray_quotes(lines(), headers or preview)
    if literal and (line := _quoted_line_break(lines)):
        raise InputError(
            f"{where}, line {line}: the quotes here either hold a cell of two lines, or are "
            "part of the text of two rows. Save the table as CSV, which tells those apart."
        )
    reader = csv.reader(
        lines(),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,  # or a stray quote would swallow the rows after it
    )
    line = 1
    try:
        for row in reader:
            cells = [cell.strip().strip("\x1a") for cell in row]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{where}, line {line}: the quotes don't pair up ({error}). Put quotes around the "
            "whole cell, and double those inside it."
        ) from None


def _has_stray_quotes(lines: Iterable[str], typical: list[str]) -> bool:
    """Whether each line is a whole row, and some quote in them is just a character."""
    counts = Counter(line.count("\t") for line in typical if "\t" in line)
    tabs = max(counts, key=counts.__getitem__, default=0)
    stray = False
    for line in dropwhile(lambda line: line.count("\t") < tabs, filter(str.strip, lines)):
        if line.count("\t") < tabs:
            return False
        if '"' in line and not stray:
            try:
                stray = len(next(csv.reader([line], delimiter="\t", strict=True))) <= tabs
            except csv.Error:
                stray = True
    return stray


def _quoted_line_break(lines: Lines) -> int:
    """Where a cell first spans lines, if all of the text also reads well with quotes; else 0."""
    reader, again = csv.reader(lines(), delimiter="\t", strict=True), lines()
    first, read, widths = 0, 0, set()
    try:
        for row in reader:
            written = list(islice(again, reader.line_num - read))
            if '"' in "".join(row) and '""' not in "".join(written):
                return 0  # a writer that quotes cells would have doubled it
            if len(written) > 2:
                return 0  # the cell would hold whole rows
            first = first or (read + 1 if len(written) > 1 else 0)
            read = reader.line_num
            widths |= {len(row)} - {0, 1}  # those are empty rows and titles
    except csv.Error:
        return 0
    return first if len(widths) == 1 else 0
