"""A folder of objects, wherever it is."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from expkit.config.storage import StorageConfig
from expkit.errors import InputError
from expkit.storage import places
from expkit.storage.backend import CHUNK, Backend, OnProgress
from expkit.storage.cache import ByteCache, Range
from expkit.storage.files import Files
from expkit.storage.objects import Entry, Listing
from expkit.storage.process import Counters

Ranges = Sequence[Range]
Chunks = list[bytes]


@dataclass(eq=False)
class Store:
    """Picklable, and safe across forks and threads. A name may be an absolute path or a URL."""

    url: str
    identity: str  # the same across runs, whatever the emulator's port or the mount point
    backend: Backend
    storage: StorageConfig  # for the names that point elsewhere
    emulated: bool = False
    details: dict[str, Any] = field(default_factory=dict)
    behind: "Store | None" = None  # takes the writes, where this one is a read-only view of it
    cache: ByteCache | None = None
    _others: dict[str, Backend] = field(default_factory=dict, repr=False)

    @classmethod
    def at(cls, location: str, storage: StorageConfig) -> "Store":
        url = places.plain(location)
        backend = _backend(url, storage, Counters())
        return cls(url, backend.identity(url), backend, storage, emulated=backend.loopback)

    @property
    def remote(self) -> bool:
        """Whether reads have a latency that is worth reading ahead for."""
        return self.backend.remote

    @property
    def cache_gb(self) -> float:
        return self.cache.cap / 1e9 if self.cache else 0.0

    def keeps(self, nbytes: int) -> bool:
        return self.cache is not None and nbytes <= self.cache.cap

    def counters(self) -> dict[str, int]:
        return self.backend.counters.read()

    def connect(self) -> None:
        self.backend.connect(self.url)

    def url_of(self, name: str) -> str:
        if self.behind and _leaves(name):
            return self.behind.url_of(name)
        return places.plain(name) if is_absolute(name) else places.join(self.url, name)

    def list(
        self, folder: str = "", recursive: bool = True, on_progress: OnProgress = None
    ) -> Listing:
        """Sorted by name. Without `recursive`, sub-folders are names that end in a slash."""
        backend, place = self._locate(folder)
        prefix = "" if folder in ("", ".", "./") else folder.removeprefix("./").rstrip("/") + "/"
        return backend.list(place, prefix, recursive, on_progress)

    def stat(self, name: str) -> Entry | None:
        backend, place = self._locate(name)
        entry = backend.stat(place)
        return entry._replace(name=name) if entry else None

    def read(self, entry: Entry, start: int = 0, stop: int | None = None) -> bytes:
        """Bytes of this version of the object. As in a slice, `stop` may lie past the end."""
        stop = entry.size if stop is None else min(stop, entry.size)
        return self.read_ranges(entry, [(min(start, stop), stop)])[0]

    def read_ranges(self, entry: Entry, ranges: Ranges) -> Chunks:
        """Several ranges that lie close together, in as few requests as may be."""
        backend, place = self._locate(entry.name)
        first, last = min(start for start, _ in ranges), max(stop for _, stop in ranges)
        if first < 0 or last > entry.size:
            raise InputError(f"{place} has {entry.size} bytes, so none from {first} to {last}.")
        fetch = partial(backend.read, place, entry)
        cache = self.cache if backend.remote else None
        pieces = []
        for cell in range(first - first % CHUNK, last, CHUNK):
            start, stop = max(first, cell), min(last, cell + CHUNK)
            if start < stop:
                pieces.append(
                    cache.read(entry, start, stop, ranges, fetch) if cache else fetch(start, stop)
                )
        data = b"".join(pieces)
        return [data[start - first : stop - first] for start, stop in ranges]

    def get(self, name: str) -> bytes | None:
        """The current content, uncached."""
        backend, place = self._locate(name)
        return backend.get(place)

    def open_read(self, name: str) -> BinaryIO:
        """A seekable file, uncached."""
        backend, place = self._locate(name)
        return backend.open_read(place)

    def open_write(self, name: str) -> AbstractContextManager[BinaryIO]:
        """A file that becomes visible when the block ends without an error."""
        backend, place = (self.behind or self)._locate(name)
        return backend.open_write(place)

    def write(self, name: str, data: bytes) -> None:
        with self.open_write(name) as file:
            file.write(data)

    def put(self, name: str, local_path: str | Path) -> None:
        backend, place = (self.behind or self)._locate(name)
        backend.put(place, Path(local_path))

    def delete(self, name: str) -> None:
        """Removes an object or a whole folder, if it is there."""
        backend, place = (self.behind or self)._locate(name)
        backend.delete(place)

    def _locate(self, name: str) -> tuple[Backend, str]:
        if self.behind and _leaves(name):
            return self.behind._locate(name)
        place = self.url_of(name)
        if not is_absolute(name):
            return self.backend, place
        kind = places.protocol(place)
        if not self.behind and kind == places.protocol(self.url):
            return self.backend, place
        if kind not in self._others:
            self._others[kind] = _backend(place, self.storage, self.backend.counters)
        return self._others[kind], place


def is_absolute(name: str) -> bool:
    return name.startswith("/") or "://" in name


def _leaves(name: str) -> bool:
    """Whether a name leads out of the folder, which is all that an emulator or a mount shows."""
    return ".." in name and os.path.normpath(name).partition("/")[0] == ".."


def _backend(url: str, storage: StorageConfig, counters: Counters) -> Backend:
    kind = places.protocol(url)
    if kind == "file":
        return Files(storage, counters)
    if kind == "gs":
        from expkit.storage.bucket import Bucket

        return Bucket(storage, counters)
    from expkit.storage.protocols import Protocol

    return Protocol(storage, counters)
