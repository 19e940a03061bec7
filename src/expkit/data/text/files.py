"""Which text files a split names, and their characters."""

import gzip
import io
import posixpath
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from typing import TextIO

import numpy as np

from expkit.config.dataset import DatasetConfig
from expkit.data.index import Index
from expkit.data.indexing.names import examples, find, is_clutter, is_pattern, list_folder, tidy
from expkit.data.indexing.sources import neighbours
from expkit.data.kept_index import ORIGIN
from expkit.errors import InputError
from expkit.storage.objects import Entry
from expkit.storage.store import Store
from expkit.strings import hashes

JSON_LINES = ("jsonl", "ndjson", "json")
TABLE_FORMATS = ("csv", "tsv", "tab", "parquet", *JSON_LINES)
PLAIN = ("txt", "text", "md")


def format_of(name: str) -> str:
    return posixpath.splitext(name.lower().removesuffix(".gz"))[1][1:]


def split_files(
    store: Store, dataset: DatasetConfig, split: str, formats: Sequence[str]
) -> list[Entry]:
    """Empty if the split is not set, or if it is `val` and is not in its default place."""
    if (given := getattr(dataset, split)) is None:
        return []
    if split == "val" and not tidy(given) and _has_splits(store, formats):
        given = DatasetConfig.val  # the whole folder would take in the training texts
    found = files_named(store, tidy(given), formats)
    if found or (split == "val" and given == DatasetConfig.val):
        return found
    near = sorted(neighbours(store, given), key=lambda name: format_of(name) not in formats)
    if not near:
        raise InputError(f"{store.url} is empty or doesn't exist. Check dataset.path.")
    raise InputError(
        f"dataset.{split}={given} names nothing in {store.url}, which has {examples(near)}\n"
        "Name a file, a folder or a pattern."
    )


def origin_of(entries: list[Entry]) -> dict[str, bytes]:
    """An asset that tells which files an index was made from."""
    return {ORIGIN: hashes(entry.name for entry in entries).tobytes()}


def as_before(entries: list[Entry], split: str, kept: Iterable[Index]) -> list[Entry]:
    """Less the files that were added since `kept` were made, so that the same tokens come out."""
    if not (origins := b"".join(index.assets.get(ORIGIN, b"") for index in kept)):
        return entries
    known = np.isin(hashes(entry.name for entry in entries), np.frombuffer(origins, "<u8"))
    # Where none of the training files is left, the caller finds that the samples differ.
    return list(compress(entries, known)) or entries * (split == "train")


def files_named(store: Store, name: str, formats: Sequence[str]) -> list[Entry]:
    """A file, a pattern, a folder, or a file's name without its ending or shard number."""
    if name and (entry := store.stat(name)):
        return [entry]
    if is_pattern(name):
        return find(store, name)
    inside = [it for it in list_folder(store, name) if not is_clutter(it.name[len(name) :])]
    if found := [entry for entry in inside if format_of(entry.name) in formats]:
        return found
    stem = re.compile(rf"{re.escape(name)}([-_.]\d+(-of-\d+)?)?\.\w+(\.gz)?")
    beside = store.list(posixpath.dirname(name), recursive=False)
    found = [it for it in beside if stem.fullmatch(it.name) and format_of(it.name) in formats]
    if len({format_of(entry.name) for entry in found}) > 1:
        names = examples([entry.name for entry in found])
        raise InputError(f"{store.url_of(name)} could be any of {names}. Give the whole name.")
    return found


def _has_splits(store: Store, formats: Sequence[str]) -> bool:
    return any(files_named(store, name, formats) for name in ("train", "val"))


@contextmanager
def open_text(store: Store, name: str, encoding: str) -> Iterator[TextIO]:
    """Every kind of line end reads as a line feed."""
    try:
        with store.open_read(name) as raw:
            plain = gzip.GzipFile(fileobj=raw) if name.lower().endswith(".gz") else raw
            yield io.TextIOWrapper(plain, encoding)
    except UnicodeError as error:
        raise InputError(
            f"{store.url_of(name)} is not {encoding.removesuffix('-sig')} text ({error}). Save it "
            "as UTF-8, or set dataset.encoding, such as cp1252 or utf-16."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(
            f"{store.url_of(name)} can't be decompressed ({error}). Copy it again."
        ) from None
