"""A table in any format, as a header and rows of text."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any

from expkit.config.dataset import DatasetConfig
from expkit.data.indexing.names import composed
from expkit.data.text.delimited import PREVIEW, Row, delimited_rows
from expkit.data.text.files import JSON_LINES, format_of, open_text
from expkit.errors import InputError
from expkit.storage.store import Store

Column = str | int
Wanted = Sequence[tuple[str, Column]]  # the config key that asks for each column, and the column

MOST_LINE = 1 << 26
_HEADINGS = re.compile(
    r"(text|sentence|question|message|review|comment|content|body|title|tweet|premise|prompt"
    r"|hypothesis|label|class|category|target|intent|sentiment|topic|tag)s?([_ ]?(\d|id|name))?"
)
_NUMBER = re.compile(r"-?\d+(\.\d*)?")
_SURROGATE = re.compile("[\ud800-\udfff]")  # half an emoji, which JSON allows


@dataclass
class Table:
    where: str
    header: list[str]
    places: list[int]  # of the wanted columns
    rows: Iterator[Row]  # each as wide as the header
    unit: str = "line"  # what a row's number counts


def read_table(store: Store, name: str, dataset: DatasetConfig, wanted: Wanted) -> Table:
    where, kind = store.url_of(name), format_of(name)
    lines = partial(lines_of, store, name, dataset.encoding)
    if kind in ("xlsx", "xls", "ods"):
        raise InputError(f"{where} is a spreadsheet; save it as CSV UTF-8.")
    if kind == "parquet":
        header, rows = _parquet(store, name)
    elif kind in JSON_LINES:
        header, rows = _json_lines(lines(), where)
    else:
        names = {_plain(column) for _, column in wanted if isinstance(column, str)}

        def is_header(cells: list[str]) -> bool:
            return bool(names) and names <= set(map(_plain, cells))

        rows = delimited_rows(lines, where, "\t" if kind in ("tsv", "tab") else ",", is_header)
        if not (top := list(islice(rows, PREVIEW))):
            raise InputError(f"{where} is empty.")
        first = next((i for i, (_, cells) in enumerate(top) if is_header(cells)), None)
        top = top[first:] if first is not None else _without_title(top, wanted[-1][1])
        header = top[0][1]
        places = _places(header, wanted, where)
        if names or _headed(top, places, dataset.header, where):
            rows = (row for row in chain(top[1:], rows) if row[1] != header)
        else:
            header, rows = [f"column_{i}" for i in range(len(header))], chain(top, rows)
        return Table(where, header, places, _evened(rows, len(header), where))
    unit = "row" if kind == "parquet" else "line"
    filled = (row for row in rows if any(row[1]))
    return Table(where, header, _places(header, wanted, where), filled, unit)


def lines_of(store: Store, name: str, encoding: str) -> Iterator[str]:
    with open_text(store, name, encoding) as file:
        while line := file.readline(MOST_LINE):
            if len(line) == MOST_LINE:
                raise InputError(
                    f"{store.url_of(name)} has a line of over {MOST_LINE:,} characters; split it."
                )
            if "\0" in line:
                raise InputError(
                    f"{store.url_of(name)} holds zero bytes, so it is not {encoding} text. "
                    "Save it as UTF-8, or set dataset.encoding, such as utf-16-le."
                )
            yield line


def _plain(name: str) -> str:
    return " ".join(composed(name).casefold().replace("_", " ").split()).strip('"\ufeff')


def _places(header: list[str], wanted: Wanted, where: str) -> list[int]:
    places = []
    for key, column in wanted:
        if isinstance(column, int):
            found = [column] * (column < len(header))
        else:
            found = [i for i, name in enumerate(header) if name == column]
            found = found or [i for i, name in enumerate(header) if _plain(name) == _plain(column)]
        if len(found) != 1:
            listed = ", ".join(f"{i} `{name[:40]}`" for i, name in enumerate(header[:30]))
            raise InputError(
                f"{where} has {'more than one' if found else 'no'} column {column}; its columns "
                f"are {listed}.\nSet dataset.{key} to a name or, without a header, to a position."
            )
        places += found
    return places


def _without_title(top: list[Row], label: Column) -> list[Row]:
    """A title fills one cell, or fewer than half of those that the table's rows fill.

    One with delimiters in it has no known label, and an empty line or a header comes next.
    """
    filled = [sum(map(bool, cells)) for _, cells in top]
    usual = Counter(filled).most_common(1)[0][0]
    top = top[next(i for i, count in enumerate(filled) if count >= max(min(2, usual), usual / 2)) :]
    if isinstance(label, str) or len(top) < 3 or usual < 2:
        return top
    first, second, *rest = ("".join(cells[label : label + 1]) for _, cells in top)
    if first in (second, *rest) or _HEADINGS.fullmatch(first.lower()):
        return top
    apart = top[1][0] - top[0][0] > 1 + "".join(top[0][1]).count("\n")
    spaced = top[2][0] - top[1][0] > 1  # as all rows may be
    headed = _HEADINGS.fullmatch(second.lower()) and second not in rest
    return top[1:] if headed or (apart and not spaced and second in rest) else top


def _headed(top: list[Row], places: list[int], header: bool | str, where: str) -> bool:
    """Whether the first row is a header, where no column is asked for by name."""
    if isinstance(header, bool):
        return header
    line, first = top[0]
    own = [first[place] for place in places]
    below = {cells[places[-1]] for _, cells in top[1:] if places[-1] < len(cells)}
    if own[-1] in below:
        return False
    if any(_HEADINGS.fullmatch(cell.lower()) for cell in own):
        return True
    if below and all(map(_NUMBER.fullmatch, below)):
        return not _NUMBER.fullmatch(own[-1])
    if len(own[0].split()) > 2:
        return False
    raise InputError(
        f"{where}, line {line}: `{', '.join(own)[:100]}` may be a header or a sample. "
        "Set dataset.header=true or dataset.header=false."
    )


def _evened(rows: Iterator[Row], width: int, where: str) -> Iterator[Row]:
    for line, cells in rows:
        if any(cells[width:]):
            raise InputError(
                f"{where}, line {line} has {len(cells)} cells, and the table {width} columns. "
                "Put quotes around a text that holds the delimiter."
            )
        yield line, cells[:width] + [""] * (width - len(cells))


def _json_lines(lines: Iterator[str], where: str) -> tuple[list[str], Iterator[Row]]:
    records = json_records(lines, where)
    if not (top := list(islice(records, PREVIEW))):
        raise InputError(f"{where} is empty.")
    header = list(dict.fromkeys(name for _, record in top for name in record))
    rows = ((line, [_cell(it.get(name)) for name in header]) for line, it in chain(top, records))
    return header, rows


def json_records(lines: Iterator[str], where: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise InputError(
                    f"{where}, line {number}: `{line.strip()[:80]}` is no JSON object. "
                    'JSON Lines has one on each line, such as {"text": "..."}.'
                )
            yield number, record


def whole_characters(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _parquet(store: Store, name: str) -> tuple[list[str], Iterator[Row]]:
    import pyarrow
    import pyarrow.parquet

    def records() -> Iterator[list[str]]:
        try:
            with store.open_read(name) as raw:
                file = pyarrow.parquet.ParquetFile(raw)
                yield file.schema_arrow.names
                for batch in file.iter_batches(1024):
                    for values in zip(*(it.to_pylist() for it in batch.columns), strict=True):
                        yield list(map(_cell, values))
        except (pyarrow.ArrowException, OSError) as error:
            raise InputError(f"{store.url_of(name)} can't be read as Parquet: {error}") from None

    rows = records()
    return next(rows), enumerate(rows, 1)


def _cell(value: Any) -> str:
    """A typed value as a CSV would hold it."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return whole_characters(str(value)).replace("\r\n", "\n").replace("\r", "\n").strip()
