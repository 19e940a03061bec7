"""A data set's splits, indexed with one list of classes."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache as once
from functools import partial
from pathlib import Path

import numpy as np

from expkit.config.dataset import DatasetConfig
from expkit.data.index import UNLABELLED, Index
from expkit.data.indexing.holdout import hold_out
from expkit.data.indexing.keeping import (
    Source,
    fingerprint,
    keep,
    keep_source,
    keep_value,
    publish_source,
)
from expkit.data.indexing.labels import unify
from expkit.data.indexing.names import is_archive, tidy
from expkit.data.indexing.sources import SPLITS, locate, neighbours, setting_of
from expkit.errors import InputError
from expkit.storage.store import Store
from expkit.strings import hashes

Kept = tuple[Index, Path]

_LIKE_VAL = re.compile(r"(?:^|[/_.-])(?:val|valid|validation|dev|test)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Indexed:
    splits: dict[str, Index]  # absent splits are left out; all have the same classes
    folders: dict[str, Path]  # for `Index.open`
    notes: list[str]  # for the user


def index_dataset(
    store: Store,
    dataset: DatasetConfig,
    layout: str,
    cache: Path,
    *,
    publish: bool = False,
    wanted: Sequence[str] = SPLITS,
    find: Callable[[str], Source | None] | None = None,
) -> Indexed:
    """Indexes are kept under `cache`; with `publish`, also beside the data, for other hosts.

    `find` gives a split's source, where the samples are no pictures.
    """
    cache = cache.absolute()
    source_of = once(find or partial(locate, store, dataset, layout=layout, cache=cache))
    notes: list[str] = []

    def indexed(source: Source) -> Kept:
        index, folder = keep_source(store, source, cache)
        if publish and index.local:
            notes.append(f"{source.name} is compressed, so each host indexes its own plain copy.")
        elif publish:
            publish_source(store, source, folder)
        return index, folder

    kept = {split: indexed(it) for split in SPLITS if split in wanted and (it := source_of(split))}
    if {"train", "val"} & set(wanted) and not source_of("val") and dataset.val_fraction > 0:
        whole, _ = kept.get("train") or _train_to_hold_out(store, layout, source_of, indexed)
        sides = _sides(source_of("train"), whole, dataset, None if find else store)
        kept |= {split: indexed(side) for split, side in sides.items()}
        notes += _overlooked_val(store, dataset, layout)
    classes = unify({split: index for split, (index, _) in kept.items()}, dataset.num_classes)
    result = Indexed({}, {}, [])
    for split in (split for split in SPLITS if split in wanted and split in kept):
        index, folder = _relabelled(kept[split], classes.names, classes.places[split], cache)
        result.splits[split], result.folders[split] = index, folder
        result.notes.extend(note for note in index.notes if note not in result.notes)
    result.notes.extend([*dict.fromkeys(notes), *classes.notes, *_warnings(result, cache)])
    return result


def _train_to_hold_out(
    store: Store,
    layout: str,
    source_of: Callable[[str], Source | None],
    indexed: Callable[[Source], Kept],
) -> Kept:
    try:
        source = source_of("train")
        assert source
        return indexed(source)
    except InputError as error:
        raise InputError(
            f"{store.url} has no validation split; set dataset.{setting_of('val', layout)}. "
            f"Nor can one be held out: {error}"
        ) from None


def _sides(
    source: Source | None, whole: Index, dataset: DatasetConfig, pictures: Store | None
) -> dict[str, Source]:
    """Sources of their own, so that they are kept and published, and their reads never repeated."""
    assert source
    how = dataset.val_fraction, dataset.group_by
    sides = once(partial(hold_out, whole, *how, pictures))

    def side(split: str) -> Source:
        key = fingerprint(source.fingerprint, split, how)
        return Source(source.name, key, lambda: sides()[split])

    return {split: side(split) for split in ("train", "val")}


def _relabelled(kept: Kept, classes: list[str], places: list[int], cache: Path) -> Kept:
    index, folder = kept
    if index.classes == classes:
        return kept
    key = fingerprint(folder.name, classes, places)
    return keep(cache, key, lambda: replace(index, labels=index.labels_as(places), classes=classes))


def _overlooked_val(store: Store, dataset: DatasetConfig, layout: str) -> list[str]:
    key = setting_of("val", layout)
    if (given := getattr(dataset, key)) is None:
        return []
    names = [
        name
        for name in neighbours(store, given)
        if _LIKE_VAL.search(name) and tidy(name) != tidy(given)
        if layout == "files" or is_archive(name)
    ]
    return [f"To validate on {name} instead, set dataset.{key}." for name in names[-1:]]


def _warnings(indexed: Indexed, cache: Path) -> Iterator[str]:
    splits = indexed.splits
    for split, index in splits.items():
        if index.classes and len(bare := np.flatnonzero(index.labels == UNLABELLED)):
            yield (
                f"{len(bare):,} of the {len(index):,} samples of {split} have no label, such as "
                f"{index.describe(bare[0])}."
            )
        if split != "train" and "train" in splits and not index.assets:  # texts go by content
            key = fingerprint("shared", indexed.folders["train"].name, indexed.folders[split].name)
            count, first = keep_value(cache, key, partial(_shared, splits["train"], index))
            if count:
                yield (
                    f"{count:,} of the samples of {split} are also in train, such as "
                    f"{index.describe(first)}, so its scores will be too good."
                )


def _shared(train: Index, other: Index) -> list[int]:
    """How many samples of `other` are at an address that `train` has too, and the first one."""
    shared = np.isin(_addresses(other), _addresses(train))
    return [int(shared.sum()), int(shared.argmax())]


def _addresses(index: Index) -> np.ndarray:
    return hashes(index.objects.names)[index.object_ids] + index.offsets.astype(np.uint64)
