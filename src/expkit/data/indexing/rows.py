"""The text of a list file to its paths and labels."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from expkit.data.indexing.names import PICTURES, is_picture
from expkit.errors import InputError

LABEL_COLUMNS = ("label", "labels", "class", "cls", "class_name", "class_id", "category", "target")
PREVIEW = 200  # the lines from which the format is learnt

_END = rf"\.(?:{'|'.join(PICTURES)})"
_NAMES_PICTURE = re.compile(rf"{_END}(?![^\s,;|\"'])", re.IGNORECASE)
_SPACED = re.compile(rf"([\"']?)(.*{_END})\1(?:\s+(.*))?", re.IGNORECASE)
_NAMES_FILE = re.compile(r"\w\.[a-z]\w{1,3}\b[\s,;|\"]+\w", re.IGNORECASE)
_NAMES_LABEL = re.compile(rf"(?:^|[\t,;|])\W*(?:{'|'.join(LABEL_COLUMNS)})\W*(?:$|[\t,;|])", re.I)
_SEVERAL_NUMBERS = re.compile(r"[-\d.]+(?:[\s,;]+[-\d.]+)+")
_NOT_LABELS = ("", "id", "index", "unnamed:_0", "width", "height", "size", "split", "caption")


class Row(NamedTuple):
    line: int
    path: str
    label: str


def parse(text: Iterator[str], where: str) -> Iterator[Row]:
    """Lines above the first picture are a title or a header. `where` names the file in errors."""
    lines = (
        (number, line.rstrip("\r\n"))
        for number, line in enumerate(text, 1)
        if line.strip(' \t\r\n,;"\x1a') and not (line[0] == "#" and line[1:2].isspace())
    )
    preview = list(islice(lines, PREVIEW))
    first = next((i for i, (_, line) in enumerate(preview) if _NAMES_PICTURE.search(line)), None)
    if first is None:
        raise InputError(
            f"{where} names no picture. A list file has lines such as `train/cat/1.jpg cat`."
        )
    for number, line in preview[:first]:
        if _NAMES_FILE.search(line):
            raise InputError(f"{where}, line {number}: `{line}` is neither a header nor a picture.")
    above = [line for _, line in reversed(preview[:first])]
    header = next(chain(filter(_NAMES_LABEL.search, above), above), "")
    body = [line for _, line in preview[first:] if _NAMES_PICTURE.search(line)]
    delimiter = next((d for d in "\t,;|" if _delimits(d, body)), None)
    split = _Columns(delimiter, header, body, where).split if delimiter else _split_at_space
    for number, line in chain(preview[first:], lines):
        if line == header:  # lists that were joined end to end
            continue
        try:
            path, label = split(line)
            if _SEVERAL_NUMBERS.fullmatch(label):
                raise ValueError("has several labels; give each picture one")
        except (ValueError, csv.Error) as error:
            raise InputError(f"{where}, line {number}: `{line[:200]}` {error}.") from None
        yield Row(number, path, label)


def _split_at_space(line: str) -> tuple[str, str]:
    if match := _SPACED.fullmatch(line.strip()):
        return match[2], (match[3] or "").strip('"')
    raise ValueError("is not a picture's path followed by a label")


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _delimits(delimiter: str, body: list[str]) -> bool:
    """Whether, in most lines, it sets a picture's path apart from something else."""
    rows = (_cells(line[:10_000], delimiter) for line in body)
    votes = sum(len(row) > 1 and any(is_picture(cell.strip()) for cell in row) for row in rows)
    return 2 * votes > len(body)


class _Columns:
    def __init__(self, delimiter: str, header: str, body: list[str], where: str) -> None:
        self.delimiter = delimiter
        rows = [[cell.strip() for cell in _cells(line[:10_000], delimiter)] for line in body]
        rows = [row for row in rows if len(row) > 1 and any(map(is_picture, row))]
        plainest = min(rows, key=len)  # in the others, a name may hold the delimiter
        self.width = len(plainest)
        self.path = next(i for i, cell in enumerate(plainest) if is_picture(cell))
        names = [cell.strip().lower().replace(" ", "_") for cell in _cells(header, delimiter)]
        if len(names) < self.width:
            names = []
        others = [
            i
            for i in range(max(self.width, len(names)))
            if i != self.path and not (names and names[i] in _NOT_LABELS)
            if names or any(row[i] for row in rows)
        ]
        self.width = max(self.width, len(names))
        named = [names.index(name) for name in LABEL_COLUMNS if name in names]
        if not named and len(others) > 1:
            raise InputError(
                f"{where} has {self.width} columns, and it is unclear which holds the labels. "
                "Name that one `label`, in a header line."
            )
        self.label = next(iter(named or others), None)

    def split(self, line: str) -> tuple[str, str]:
        cells = _cells(line, self.delimiter) if '"' in line else line.split(self.delimiter)
        at = self.path
        while len(cells) > self.width and not is_picture(cells[at].strip()):
            cells[at : at + 2] = [self.delimiter.join(cells[at : at + 2])]
            if at + 1 == len(cells):
                break
        if any(cell.strip() for cell in cells[self.width :]):
            raise ValueError(f"has more than {self.width} columns; put quotes around such a label")
        if at >= len(cells) or not cells[at].strip():
            raise ValueError(f"has no path in column {at + 1}")
        has_label = self.label is not None and self.label < len(cells)
        return cells[at].strip(), cells[self.label or 0].strip() if has_label else ""
