"""Indexes kept on this host, and published beside the data for other hosts.

An index's folder is named by a hash of all that it was made from. So it never changes, and a
rebuild leaves alone the runs that still use the old one.
"""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from expkit.data.index import HEADER, Index, files_of
from expkit.data.indexing.ageing import hold, prune
from expkit.data.indexing.names import OWN_FOLDER
from expkit.errors import ExpkitError
from expkit.formats import Damaged
from expkit.progress import progress
from expkit.storage import converted
from expkit.storage.objects import Listing
from expkit.storage.store import Store

RULES = 2  # raise this when the same data would be indexed differently


@dataclass(frozen=True)
class Source:
    """Samples that were found, but not yet read."""

    name: str
    fingerprint: str
    build: Callable[[], Index]  # its classes are the labels as the data spells them


def fingerprint(*parts: object) -> str:
    """A hash of listings, and of values that JSON can hold."""
    digest = hashlib.sha256(f"{RULES}".encode())
    for part in parts:
        if isinstance(part, Listing):
            for values in (part.names.text, part.names.bounds, part.sizes, part.versions):
                digest.update(values.data)
        else:
            digest.update(json.dumps(part).encode())
    return digest.hexdigest()[:32]


@contextmanager
def making(path: Path) -> Iterator[None]:
    """Lets one process at a time make `path`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            yield
    except OSError as error:
        raise ExpkitError(
            f"Can't make {path}: {error}. Free some space, or check storage.cache_dir."
        ) from error


def keep(cache: Path, key: str, build: Callable[[], Index]) -> tuple[Index, Path]:
    """The index kept under `key`, and its folder. One that is missing or damaged is built."""
    folder = cache / "indexes" / key

    def opened() -> tuple[Index, Path]:
        hold(folder)
        return Index.open(folder, verify=True), folder

    with suppress(Damaged):
        return opened()
    with making(folder):
        with suppress(Damaged):
            return opened()
        for remains in [folder, *folder.parent.glob(f".{key}.*")]:
            shutil.rmtree(remains, ignore_errors=True)
        build().save(folder)
        kept = opened()
    prune(folder.parent)
    return kept


def keep_value(cache: Path, key: str, compute: Callable[[], Any]) -> Any:
    """Like `keep`, for a small value that JSON can hold."""
    path = cache / "indexes" / f"{key}.json"
    with suppress(OSError, ValueError):
        value = json.loads(path.read_bytes())
        with suppress(OSError):
            path.touch()  # it is in use
        return value
    value = compute()
    with making(path):
        path.write_text(json.dumps(value))
    return value


def keep_source(store: Store, source: Source, cache: Path) -> tuple[Index, Path]:
    key = fingerprint(store.identity, str(cache), source.fingerprint)
    index, folder = keep(cache, key, lambda: _published(store, source, cache) or source.build())
    if index.local and not converted.hold(cache, index.objects.names):
        source.build()  # unpacks the deleted ones again, as they were
    return index, folder


def publish_source(store: Store, source: Source, folder: Path) -> None:
    place = _place(source)
    with suppress(Damaged):  # absent, or to be mended; only a later release's must stay
        files_of(store.get(f"{place}/{HEADER}") or b"", store.url_of(place))
    names = sorted((path.name for path in folder.iterdir()), key=lambda name: name == HEADER)
    with progress(f"Publishing the index of {source.name}", len(names)) as advance:
        for name in names:  # the header last, since it says that the index is there
            store.put(f"{place}/{name}", folder / name)
            advance(1)


def _published(store: Store, source: Source, cache: Path) -> Index | None:
    """What `publish_source` stored for this very data, if it is there and whole."""
    if not store.stat(f"{_place(source)}/{HEADER}"):
        return None
    # The arrays stay mapped after their files are gone.
    with tempfile.TemporaryDirectory(dir=cache) as scratch, suppress(Damaged):
        return fetch_index(store, _place(source), Path(scratch))
    return None


def fetch_index(store: Store, place: str, into: Path) -> Index:
    """Copies a stored index to a local folder, and checks it."""
    into.mkdir(parents=True, exist_ok=True)
    header = store.get(f"{place}/{HEADER}") or b""
    (into / HEADER).write_bytes(header)
    where = store.url_of(place)
    for name in files_of(header, where):
        (into / name).write_bytes(store.get(f"{place}/{name}") or b"")
    return Index.open(into, verify=True, where=where)


def _place(source: Source) -> str:
    return f"{OWN_FOLDER}/indexes/{source.fingerprint}"
