"""What a file's name says about it, and which files a pattern names."""

import posixpath
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from itertools import islice

import numpy as np
from braceexpand import braceexpand
from fsspec.utils import glob_translate

from expkit.data.index import take_entries
from expkit.errors import InputError
from expkit.progress import progress
from expkit.storage.objects import Entry, Listing
from expkit.storage.store import Store

# In order of preference, for a sample that has several pictures.
PICTURES = (
    *("jpg", "jpeg", "jpe", "jfif", "mpo", "webp", "png", "bmp", "tif", "tiff", "gif"),
    *("ppm", "pgm", "pbm", "pnm"),
)
OWN_FOLDER = ".expkit"  # beside the data: what `expkit prepare` publishes
MAX_EXPANSION = 1_000_000

_PICTURE_ENDS = tuple(f".{extension}" for extension in PICTURES)
_ARCHIVE_ENDS = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".zip")
_CLUTTER = re.compile(r"/(?:\.|(?:__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN)/)")
_WILDCARD = re.compile(r"[*?\[]")


def is_picture(name: str) -> bool:
    return name.lower().endswith(_PICTURE_ENDS)


def is_archive(name: str) -> bool:
    return name.lower().endswith(_ARCHIVE_ENDS)


def is_clutter(name: str) -> bool:
    """Whether it is hidden, or lies in a folder that is hidden or that a file manager made."""
    return _CLUTTER.search(f"/{name}") is not None


def is_pattern(name: str) -> bool:
    return "{" in name or has_wildcard(name)


def has_wildcard(name: str) -> bool:
    return _WILDCARD.search(name) is not None


def tidy(name: str) -> str:
    """Without `./`, doubled or trailing slashes; the store's own folder is the empty name."""
    if "://" in name:
        return name.rstrip("/")
    name = posixpath.normpath(name)
    return "" if name == "." else name


def composed(text: str) -> str:
    """One spelling of accents: macOS often stores a letter and its accent apart."""
    return unicodedata.normalize("NFC", text)


def examples(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")


def list_folder(store: Store, folder: str, recursive: bool = True) -> Listing:
    with progress(f"Listing {store.url_of(folder)}") as advance:
        return store.list(folder, recursive=recursive, on_progress=advance)


def without_folder(listing: Listing, folder: str) -> Listing:
    """`listing` must be sorted."""
    first, last = (bisect_left(listing.names, folder + end) for end in "/0")  # "0" follows "/"
    return listing if first == last else take_entries(listing, np.r_[:first, last : len(listing)])


def expand(pattern: str) -> list[str]:
    try:
        names = list(islice(braceexpand(pattern), MAX_EXPANSION + 1))
    except ValueError:
        raise InputError(f"The braces in {pattern} don't pair up; write {{000..127}}.") from None
    if len(names) > MAX_EXPANSION:
        raise InputError(f"{pattern} names more than {MAX_EXPANSION:,} files; use * instead.")
    return list(dict.fromkeys(map(tidy, names)))


def matching(pattern: str, names: Sequence[str]) -> list[str]:
    globs = expand(pattern)
    exact = set(globs)
    wild = [re.compile(glob_translate(glob)) for glob in globs if has_wildcard(glob)]
    return [name for name in names if name in exact or any(glob.match(name) for glob in wild)]


def search(store: Store, pattern: str, *, folders: bool = False) -> dict[str, Entry]:
    """What a glob or brace pattern matches, sorted by name."""
    seen: dict[str, Entry] = {}
    for folder, deep in dict.fromkeys(map(_reach, expand(pattern))):
        for entry in list_folder(store, folder, recursive=deep):
            name = entry.name.rstrip("/")
            if (folders or name == entry.name) and not is_clutter(name[len(folder) :]):
                seen[name] = entry
    return {name: seen[name] for name in matching(pattern, sorted(seen))}


def find(store: Store, pattern: str, *, folders: bool = False) -> list[Entry]:
    """Like `search`, but of the names that braces spell out, all must exist or none."""
    found = search(store, pattern, folders=folders)
    missing = [name for name in expand(pattern) if not has_wildcard(name) and name not in found]
    if found and missing:
        raise InputError(
            f"{pattern} names {len(missing):,} files that {store.url} lacks ({examples(missing)}). "
            "Restore them, or correct the pattern."
        )
    return list(found.values())


def _reach(glob: str) -> tuple[str, bool]:
    """The folder that holds every match, and whether matches may lie in its sub-folders."""
    folder = posixpath.dirname(_WILDCARD.split(glob)[0])
    return folder, folder != posixpath.dirname(glob) or "**" in glob
