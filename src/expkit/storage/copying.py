"""`storage.copy_from`: fills the local folder from a URL, and keeps it in step with it."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import closing
from itertools import compress

import numpy as np

from expkit.config.storage import StorageConfig
from expkit.errors import InputError
from expkit.progress import progress
from expkit.storage import places
from expkit.storage.folders import PARTIAL
from expkit.storage.ledger import locked, on_disk
from expkit.storage.objects import Entry, Listing, Span
from expkit.storage.readahead import MERGED, read_ahead
from expkit.storage.store import Store
from expkit.strings import Strings

RECORD = ".expkit-copy.npz"  # the source's listing, and which of those files we wrote


def copy_in(storage: StorageConfig, path: str | None, target: Store) -> None:
    source, wanted = _source(storage, path)
    try:
        os.makedirs(target.url, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make {target.url}: {error.strerror}. Set storage.local_dir."
        ) from None
    with locked(target.url, os.O_RDONLY):  # of several jobs, one copies and the others wait
        copied, matched = _recorded(target)
        missing, outdated, found = _compare(wanted, target, copied, matched)
        _verify(source, found, target)
        if not (missing or outdated or (found and os.access(target.url, os.W_OK))):
            return
        _remove_partial_files(target.url)
        needed = sum(on_disk(entry.size) for entry in missing)
        free = shutil.disk_usage(target.url).free + sum(entry.size for entry in outdated)
        if needed > free:
            raise InputError(
                f"Copying {source.url} needs {needed / 1e9:.3g} GB, and {target.url} has "
                f"{free / 1e9:.3g} GB free. Use another storage.local_dir, or storage=gcs."
            )
        for entry in outdated:
            target.delete(entry.name)
        # Recorded first: after a kill, whatever file is there is whole and of this version.
        _record(wanted, {*copied, *(entry.name for entry in missing)}, target)
        _copy(source, missing, target)


def _source(storage: StorageConfig, path: str | None) -> tuple[Store, Listing]:
    """`copy_from` is a base, like `storage.bucket`, or else the data set's own folder."""
    base = places.plain(storage.copy_from or "")
    inside = "" if not path or path.startswith(("/", "~")) else path.strip("/")
    urls = [places.join(base, inside), *([base] if base.endswith(f"/{inside}") else [])]
    for url in urls:
        source = Store.at(url, storage)
        with progress(f"Listing {url}") as advance:
            if len(listing := source.list(on_progress=advance)):
                return source, listing
    raise InputError(f"There is nothing to copy in {urls[0]}; check storage.copy_from.")


def _compare(
    wanted: Listing, target: Store, copied: dict[str, Entry], matched: set[Entry]
) -> tuple[list[Entry], list[Entry], list[Entry]]:
    """What to fetch, our copies of what has changed or gone, and others' files to verify."""
    copied = dict(copied)
    present = {entry.name: entry for entry in target.list()}
    missing, outdated, found = [], [], []
    for entry in wanted:
        if entry.name.startswith("/") or ".." in entry.name.split("/"):
            raise InputError(f"storage.copy_from holds {entry.name}, which is no file's name.")
        if entry.name == RECORD:
            continue
        here, before = present.get(entry.name), copied.pop(entry.name, None)
        if here and not before:
            if here.size != entry.size:
                raise _not_ours(target, entry)
            found += [] if entry in matched else [entry]
        elif not (here and here.size == entry.size and before == entry):
            missing.append(entry)
            outdated += [here] if here else []
    return missing, outdated + [present[name] for name in copied if name in present], found


def _not_ours(target: Store, entry: Entry) -> InputError:
    return InputError(
        f"storage.copy_from would overwrite {target.url_of(entry.name)}, which it did not write. "
        "Remove that, or use another storage.local_dir."
    )


def _record(wanted: Listing, ours: set[str], target: Store) -> None:
    names, written = wanted.names, np.array([name in ours for name in wanted.names])
    with target.open_write(RECORD) as file:
        np.savez(file, names.text, names.bounds, wanted.sizes, wanted.versions, written)


def _recorded(target: Store) -> tuple[dict[str, Entry], set[Entry]]:
    """What we copied, by name, and what others' files were found to match. Those stay theirs."""
    if not (record := target.get(RECORD)):
        return {}, set()
    text, bounds, sizes, versions, written = np.load(io.BytesIO(record)).values()
    entries = Listing(Strings(text, bounds), sizes, versions)
    copied = {entry.name: entry for entry in compress(entries, written)}
    return copied, set(compress(entries, ~written))


def _remove_partial_files(root: str) -> None:
    for folder, _, names in os.walk(root):
        for name in names:
            if name.endswith(PARTIAL):
                os.unlink(os.path.join(folder, name))


def _copy(source: Store, entries: list[Entry], target: Store) -> None:
    for entry, pieces in _contents(source, entries, "Copying"):
        with target.open_write(entry.name) as file:
            file.writelines(pieces)


def _verify(source: Store, entries: list[Entry], target: Store) -> None:
    for entry, pieces in _contents(source, entries, "Comparing with"):
        with target.open_read(entry.name) as file:
            if any(file.read(len(piece)) != piece for piece in pieces):
                raise _not_ours(target, entry)


def _contents(
    source: Store, entries: list[Entry], doing: str
) -> Iterator[tuple[Entry, Iterator[bytes]]]:
    """Each entry's pieces must be used up before the next entry."""

    def spans(entry: Entry) -> Iterator[Span]:
        for start in range(0, entry.size, MERGED):
            yield Span(entry, start, min(start + MERGED, entry.size))

    def pieces(entry: Entry) -> Iterator[bytes]:
        for span in spans(entry):
            yield next(fetched)[0]
            advance(span.stop - span.start)

    groups = ([span] for entry in entries for span in spans(entry))
    with (
        progress(f"{doing} {source.url}", sum(entry.size for entry in entries)) as advance,
        closing(read_ahead(source, groups, None)) as fetched,
    ):
        yield from ((entry, pieces(entry)) for entry in entries)
