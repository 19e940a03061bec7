"""A folder of class folders, or of pictures without labels."""

import csv
import posixpath
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from expkit.data.index import UNLABELLED, Index, take_entries
from expkit.data.indexing.keeping import Source, fingerprint
from expkit.data.indexing.labels import encode
from expkit.data.indexing.manifest import NAME as MANIFEST
from expkit.data.indexing.names import (
    OWN_FOLDER,
    is_archive,
    is_clutter,
    is_picture,
    list_folder,
    without_folder,
)
from expkit.errors import InputError, count
from expkit.storage.objects import Entry, Listing
from expkit.storage.store import Store

KAGGLE_LABELS = "LOC_val_solution.csv"

_UNREADABLE = (".heic", ".heif", ".avif", ".jxl", ".jp2", ".dcm", ".dng", ".cr2", ".nef", ".svg")


def folder_source(
    store: Store, folder: str, *, apart_from: Sequence[str] = (), labelled: bool = True
) -> Source | None:
    """`apart_from` names other splits, which may lie inside this one's folder."""
    prefix = posixpath.join(folder, "")
    listing = list_folder(store, folder)
    for other in (OWN_FOLDER, *apart_from):
        if other != folder and other.startswith(prefix):
            listing = without_folder(listing, other)
    if not len(listing):
        return None
    flat = "/" not in listing.names[len(listing) // 2][len(prefix) :]
    table = _kaggle_table(store, folder) if flat and labelled else None

    def build() -> Index:
        files, notes = _pictures(store, listing, prefix)
        if not labelled:
            return Index.of_pictures(files, notes)
        labels, classes = encode(_kaggle_labels(store, table, files) if table else ())
        if not classes:
            return by_folder(Index.of_pictures(files, notes), prefix)
        return Index.of_files(files, labels, classes, notes)

    return Source(folder or ".", fingerprint("folder", folder, labelled, listing, table), build)


def by_folder(index: Index, prefix: str) -> Index:
    """Labels each sample with the folder that follows `prefix` in its key."""
    start = len(prefix)
    labels, classes = encode(key[start : max(key.find("/", start), 0)] for key in index.keys)
    loose = np.flatnonzero(labels == UNLABELLED)
    if 2 * len(loose) > len(index):  # a flat folder, whose sub-folders are incidental
        return index
    index = replace(index, labels=labels, classes=classes)
    if not len(loose):
        return index
    example = index.describe(loose[0])
    note = f"Left out {count(len(loose), 'picture')} in no class folder, such as {example}."
    return replace(index.take(np.flatnonzero(labels != UNLABELLED)), notes=(*index.notes, note))


def _pictures(store: Store, listing: Listing, prefix: str) -> tuple[Listing, tuple[str, ...]]:
    ids, others = array("q"), array("q")
    packed = set()  # folders that `expkit shard` wrote into
    for i, name in enumerate(listing.names):
        if not is_clutter(name[len(prefix) :]):
            if is_picture(name):
                ids.append(i)
            elif name.lower().endswith(_UNREADABLE) or is_archive(name):
                others.append(i)
            elif posixpath.basename(name) == MANIFEST:
                packed.add(posixpath.dirname(name))
    if not ids:
        example = listing.names[others[0] if others else 0]
        remedy = (
            "To read tars, use data=wds_local and dataset.train_shards."
            if is_archive(example)
            else "expkit reads JPEG, PNG, WebP, BMP, TIFF, GIF and PPM, known by their extensions."
        )
        raise InputError(
            f"{store.url_of(prefix)} has no pictures, only the like of {example}. {remedy}"
        )
    files = listing if len(ids) == len(listing) else take_entries(listing, np.asarray(ids))
    names = map(listing.names.__getitem__, others)
    if lost := [it for it in names if not (is_archive(it) and posixpath.dirname(it) in packed)]:
        return files, (f"Left out {count(len(lost), 'file')} in other formats, such as {lost[0]}.",)
    return files, ()


def _kaggle_table(store: Store, folder: str) -> Entry | None:
    """Kaggle's ImageNet keeps the labels of its flat `val` some folders further up."""
    parts = folder.split("/")
    places = (posixpath.join(*parts[:depth], KAGGLE_LABELS) for depth in range(len(parts), -1, -1))
    return next(filter(None, map(store.stat, places)), None)


def _kaggle_labels(store: Store, table: Entry, files: Listing) -> Iterator[str | None]:
    rows = csv.reader(bytes(store.read(table)).decode("utf-8-sig", "replace").splitlines())
    labels = {row[0]: row[1].partition(" ")[0] for row in rows if len(row) > 1}
    return (labels.get(posixpath.basename(name).rpartition(".")[0]) for name in files.names)
