"""What a name in the config turns out to be: a folder, a list file or tars."""

import posixpath
from pathlib import Path

from expkit.config.dataset import DatasetConfig
from expkit.data.indexing.folders import folder_source
from expkit.data.indexing.keeping import Source
from expkit.data.indexing.lists import list_source
from expkit.data.indexing.names import (
    examples,
    find,
    is_archive,
    is_clutter,
    is_pattern,
    is_picture,
    tidy,
)
from expkit.data.indexing.shards import shard_source
from expkit.data.indexing.unsplit import top_source
from expkit.errors import InputError
from expkit.storage.store import Store

SPLITS = ("train", "val", "test")


def setting_of(split: str, layout: str) -> str:
    return f"{split}_shards" if layout == "wds" else split


def locate(
    store: Store, dataset: DatasetConfig, split: str, layout: str, cache: Path
) -> Source | None:
    """None if the split is not set, or if it is `val` and is not in its default place."""
    key = setting_of(split, layout)
    if (given := getattr(dataset, key)) is None:
        return None
    name = tidy(given)
    if name and (entry := store.stat(name)):
        if layout == "wds" or is_archive(name):
            return shard_source(store, name, [entry], cache)
        if is_picture(name):
            raise InputError(f"dataset.{key}={given} is one picture; name a folder or a list file.")
        return list_source(store, entry, cache)
    if layout == "wds" or (is_archive(name) and is_pattern(name)):
        shards = find(store, name)
        source = shard_source(store, name, shards, cache) if shards else None
    else:
        others = [tidy(other) for s in SPLITS if (other := getattr(dataset, s))]
        source = folder_source(store, name, apart_from=others)
        if source is None and split == "train" and given == DatasetConfig.train:
            source = top_source(store, neighbours(store, ""), others)
    if source is None and not (split == "val" and given == getattr(DatasetConfig, key)):
        raise _absent(store, key, given, layout)
    return source


def neighbours(store: Store, name: str) -> list[str]:
    """What lies where `name` should be, or else at the top of the store."""
    folder = posixpath.dirname(tidy(name))
    listing = store.list("" if is_pattern(folder) else folder, recursive=False)
    names = listing.names if len(listing) else store.list("", recursive=False).names
    return [name for name in names if not is_clutter(posixpath.basename(name.rstrip("/")))]


def _absent(store: Store, key: str, given: str, layout: str) -> InputError:
    near = neighbours(store, given)
    if not near and not store.list("", recursive=False):
        return InputError(f"{store.url} is empty or doesn't exist. Check dataset.path.")
    near.sort(key=lambda name: not (is_archive(name) if layout == "wds" else name.endswith("/")))
    if not key.startswith("train"):
        remedy = "Correct it, or set it to null."
    elif layout == "wds":
        remedy = "Point it at your tars, or make them with `expkit shard`."
    elif any(name == "shards/" or is_archive(name) for name in near):
        remedy = "For shards, use data=wds_local or data=wds_gcs; otherwise correct it."
    else:
        remedy = "Correct it, or add 'dataset.train=.' to read the whole folder."
    return InputError(
        f"dataset.{key}={given} names nothing in {store.url}, which has {examples(near)}\n{remedy}"
    )
