"""A list file: one picture's path a line, with or without a label."""

import io
import posixpath
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from expkit.data.index import Index, take_entries
from expkit.data.indexing.keeping import Source, fingerprint, keep_value
from expkit.data.indexing.labels import encode
from expkit.data.indexing.names import OWN_FOLDER, composed, examples, tidy, without_folder
from expkit.data.indexing.rows import Row, parse
from expkit.errors import InputError
from expkit.progress import progress
from expkit.storage.objects import Entry, Listing
from expkit.storage.store import Store, is_absolute
from expkit.strings import hashes

LISTINGS = 8  # folders at once


@dataclass(frozen=True)
class _Outline:
    """What a list needs of the store. It is kept, so that an unchanged list isn't parsed again."""

    samples: list[str]  # its first few paths
    trees: list[str]  # folders that hold its files, at any depth
    flats: list[str]  # folders that hold some directly


def list_source(store: Store, entry: Entry, cache: Path) -> Source:
    version = fingerprint(store.identity, entry)
    outline = _Outline(**keep_value(cache, version, lambda: asdict(_outline(store, entry))))
    base = _base(store, entry, outline.samples)
    listing = _listing(store, entry, base, outline)
    key = fingerprint("list", entry, base, listing)
    return Source(entry.name, key, lambda: _build(store, entry, base, listing))


def _rows(store: Store, entry: Entry) -> Iterator[Row]:
    where = store.url_of(entry.name)
    try:
        for line, path, label in parse(
            io.TextIOWrapper(io.BytesIO(store.read(entry)), encoding="utf-8-sig"), where
        ):
            if "\0" in path + label:
                raise InputError(f"{where}, line {line} holds a zero byte. Save it as UTF-8.")
            yield Row(line, tidy(path.replace("\\", "/")), label)
    except UnicodeDecodeError:
        raise InputError(f"{where} is not UTF-8 text. Save the list file as UTF-8.") from None


def _outline(store: Store, entry: Entry) -> _Outline:
    with progress(f"Reading {entry.name}"):
        folders = {posixpath.dirname(row.path) for row in _rows(store, entry)}
    # Each tree is as deep as it can be, since a wider one may hold far more than the list names.
    trees: dict[str, str] = {}
    flats = []
    for folder in sorted(folders):
        if not folder or _is_outside(folder):
            flats.append(folder)
        else:
            # The store may spell accents another way, so the listing starts above them.
            tree = "/".join(takewhile(str.isascii, folder.split("/")))
            top = tree.partition("/")[0]
            trees[top] = posixpath.commonpath([trees.get(top, tree), tree])
    samples = [row.path for row in islice(_rows(store, entry), 5)]
    return _Outline(samples, list(trees.values()), flats)


def _is_outside(name: str) -> bool:
    return is_absolute(name) or name.startswith("../") or name == ".."


def _join(base: str, path: str) -> str:
    return path if not base or "://" in path else tidy(posixpath.join(base, path))


def _listing(store: Store, entry: Entry, base: str, outline: _Outline) -> Listing:
    with (
        progress(f"Listing the files of {entry.name}") as advance,
        ThreadPoolExecutor(LISTINGS if store.remote else 1) as pool,
    ):

        def tree(folder: str) -> Listing:
            return without_folder(store.list(_join(base, folder), True, advance), OWN_FOLDER)

        def flat(folder: str) -> Listing:
            found = store.list(_join(base, folder), False, advance)
            return take_entries(found, np.flatnonzero([name[-1] != "/" for name in found.names]))

        return Listing.join([*pool.map(tree, outline.trees), *pool.map(flat, outline.flats)])


def _base(store: Store, entry: Entry, samples: list[str]) -> str:
    """Where the paths start: beside the list, at the top, or in a folder named like the list."""
    beside = posixpath.dirname(entry.name)
    bases = dict.fromkeys(
        [beside, "", posixpath.splitext(entry.name)[0], posixpath.join(beside, "images")]
    )
    found = (base for path in samples for base in bases if store.stat(_join(base, path)))
    return next(found, beside)


def _build(store: Store, entry: Entry, base: str, listing: Listing) -> Index:
    with progress(f"Indexing {entry.name}"):
        texts: list[str] = []
        distinct: dict[str, str] = {}

        def names() -> Iterator[str]:
            for row in _rows(store, entry):
                texts.append(distinct.setdefault(row.label, row.label))
                yield _join(base, row.path)

        wanted, present = hashes(names()), hashes(listing.names)
        if not np.isin(wanted, present).all():
            texts.clear()
            wanted, present = hashes(map(composed, names())), hashes(map(composed, listing.names))
        if len(missing := np.flatnonzero(~np.isin(wanted, present))):
            row = next(islice(_rows(store, entry), missing[0], None))
            raise InputError(
                f"{store.url_of(entry.name)}, line {row.line}: there is no {row.path} in "
                f"{store.url_of(base)} ({len(missing):,} of {len(wanted):,} files are missing). "
                "Paths start from the list's folder or from dataset.path."
            )
        order = np.argsort(present)
        ids = order[np.searchsorted(present, wanted, sorter=order)]
    labels, classes = encode(texts)
    notes = []
    if len(repeated := np.flatnonzero(np.bincount(ids) > 1)):
        notes.append(
            f"{entry.name} names {len(repeated):,} files more than once, such as "
            f"{listing.names[repeated[0]]}; each line is a sample."
        )
    spellings: dict[str, str] = {}
    if twins := [name for name in classes if spellings.setdefault(name.casefold(), name) != name]:
        notes.append(
            f"{entry.name} has labels that differ from others only in case ({examples(twins)}); "
            "each spelling is a class."
        )
    return Index.of_files(take_entries(listing, ids), labels, classes, tuple(notes))
