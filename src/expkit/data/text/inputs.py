"""The texts that `predict` is given."""

import json
import os
import re
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from expkit.config.dataset import DatasetConfig
from expkit.config.schema import Config
from expkit.data.index import Index
from expkit.data.indexing.names import tidy
from expkit.data.text.files import PLAIN, TABLE_FORMATS, files_named, format_of
from expkit.data.text.reading import Column, lines_of, read_table, whole_characters
from expkit.data.text.records import COLUMNS, Text, write_records
from expkit.data.text.vocabulary import vocabulary_of
from expkit.errors import InputError
from expkit.storage.store import Store

_LIKE_A_PATH = re.compile(r"\S*(/\S*|\w\.[a-z]\w{1,6})", re.IGNORECASE)


def text_columns(dataset: DatasetConfig) -> list[tuple[str, Column]]:
    given = dataset.text_column
    return [("text_column", it) for it in (given if isinstance(given, list) else [given])]


def index_texts(store: Store, config: Config, names: list[str], prompts: bool) -> Index:
    """Each name is a table, a text file, a folder or pattern of those, or else a text itself."""
    headings: dict[str, None] = {}

    def texts() -> Iterator[Text]:
        for name in names:
            for parts, cells in _rows(store, config.dataset, name, prompts):
                headings.update(dict.fromkeys(cells))
                yield Text(parts, "", None, cells)

    scratch = tempfile.TemporaryDirectory(prefix="expkit-")
    length, vocabulary = config.dataset.max_length, vocabulary_of(config, causal=prompts)
    path = Path(scratch.name, "inputs")
    index, cut, _ = write_records(texts(), path, vocabulary, length, prompts)
    if not len(index):
        raise InputError(f"There is no text in {', '.join(names)}.")
    note = f"{cut:,} of {len(index):,} inputs are cut at dataset.max_length={length} tokens."
    assets = {**index.assets, COLUMNS: json.dumps(list(headings)).encode()}
    index = replace(index, assets=assets, notes=(note,) * bool(cut))
    weakref.finalize(index, scratch.cleanup)
    return index


def _rows(
    store: Store, dataset: DatasetConfig, name: str, prompts: bool
) -> Iterator[tuple[list[str], dict[str, str]]]:
    formats, wanted = (*TABLE_FORMATS, *PLAIN), text_columns(dataset)
    exists = name and os.path.exists(os.path.join(store.url, name))
    named = exists or format_of(name) in formats or _LIKE_A_PATH.fullmatch(name)
    heading = "prompt" if prompts else "text"

    def alone(text: str) -> tuple[list[str], dict[str, str]]:
        if len(wanted) > 1:
            raise InputError("This model reads pairs of texts; give a table with both columns.")
        return [text], {heading: text}

    if not named:
        yield alone(whole_characters(name))
        return
    if not (entries := files_named(store, tidy(name), formats)):
        raise InputError(f"There is no table or text file at {store.url_of(name)}.")
    for entry in entries:
        if format_of(entry.name) not in PLAIN:
            table = read_table(store, entry.name, dataset, wanted)
            header = _distinct(table.header)
            for _, cells in table.rows:
                yield [cells[i] for i in table.places], dict(zip(header, cells, strict=True))
            continue
        lines = lines_of(store, entry.name, dataset.encoding)
        yield from map(alone, ["".join(lines)] if prompts else filter(None, map(str.strip, lines)))


def _distinct(header: list[str]) -> list[str]:
    return [f"{name}_{i}" if name in header[:i] else name for i, name in enumerate(header)]
