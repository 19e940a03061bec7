"""The pictures that `predict` is given."""

from itertools import groupby
from pathlib import Path

from expkit.data.index import Index
from expkit.data.indexing.folders import folder_source
from expkit.data.indexing.keeping import keep_source
from expkit.data.indexing.lists import list_source
from expkit.data.indexing.names import find, is_archive, is_pattern, is_picture, tidy
from expkit.data.indexing.shards import shard_source
from expkit.errors import InputError
from expkit.storage.objects import Entry, Listing
from expkit.storage.store import Store


def index_input(store: Store, names: list[str], cache: Path) -> Index:
    """Each name is a picture, a folder, a list file, a tar, or a pattern of those. No labels."""
    cache = cache.absolute()
    parts = [part for name in names for part in _parts(store, tidy(name), cache)]
    if not parts:
        raise InputError("There is no input. Name a picture, a folder, a list file or a tar.")
    return Index.join([part.unlabelled() for part in parts])


def _parts(store: Store, name: str, cache: Path) -> list[Index]:
    if name and (entry := store.stat(name)):
        return _of_files(store, name, [entry], cache)
    if source := folder_source(store, name, labelled=False):
        return [keep_source(store, source, cache)[0]]
    found = find(store, name, folders=True) if is_pattern(name) else []
    if any(_kind(entry) != "list" for entry in found):
        found = [entry for entry in found if _kind(entry) != "list"]  # notes among the pictures
    if not found:
        raise InputError(f"There is no {store.url_of(name)}. Name a picture, a folder or a tar.")
    return _of_files(store, name, found, cache)


def _of_files(store: Store, name: str, entries: list[Entry], cache: Path) -> list[Index]:
    parts = []
    for kind, group in groupby(entries, _kind):
        if kind == "picture":
            parts.append(Index.of_pictures(Listing.of(group)))
        elif kind == "folder":
            parts += [part for one in group for part in _parts(store, tidy(one.name), cache)]
        elif kind == "tar":
            source = shard_source(store, name, list(group), cache, labelled=False)
            parts.append(keep_source(store, source, cache)[0])
        else:
            parts += [keep_source(store, list_source(store, one, cache), cache)[0] for one in group]
    return parts


def _kind(entry: Entry) -> str:
    if entry.name.endswith("/"):
        return "folder"
    return "picture" if is_picture(entry.name) else "tar" if is_archive(entry.name) else "list"
