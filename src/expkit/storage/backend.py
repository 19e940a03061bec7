"""What a kind of storage must do. A place is a whole path or URL, as `places.plain` spells it."""

import io
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

from expkit.config.storage import StorageConfig
from expkit.errors import InputError
from expkit.storage.objects import Entry, Listing
from expkit.storage.process import Counters

OnProgress = Callable[[int], None] | None
CHUNK = 16 << 20  # the most bytes in one request, and so the most that a retry repeats


class Backend(ABC):
    remote = True
    loopback = False  # an emulator of a cloud service

    def __init__(self, storage: StorageConfig, counters: Counters) -> None:
        self.storage, self.counters = storage, counters

    @abstractmethod
    def list(self, place: str, prefix: str, recursive: bool, on_progress: OnProgress) -> Listing:
        """The objects in a folder, sorted, each named by `prefix` and its path from there."""

    @abstractmethod
    def stat(self, place: str) -> Entry | None: ...

    @abstractmethod
    def read(self, place: str, entry: Entry, start: int, stop: int) -> bytes:
        """Exactly these bytes of this version."""

    @abstractmethod
    def get(self, place: str) -> bytes | None: ...

    @abstractmethod
    def put(self, place: str, source: Path) -> None: ...

    @abstractmethod
    def delete(self, place: str) -> None: ...

    @contextmanager
    def open_write(self, place: str) -> Iterator[BinaryIO]:
        with tempfile.NamedTemporaryFile(prefix="expkit-") as spool:
            # Opened twice, so that the caller may close its file.
            with open(spool.name, "wb") as file:
                yield file
            self.put(place, Path(spool.name))

    def open_read(self, place: str) -> BinaryIO:
        entry = self.stat(place)
        if entry is None:
            raise InputError(f"{place} does not exist.")
        return cast(BinaryIO, io.BufferedReader(_Reader(self, entry), 1 << 20))

    def identity(self, place: str) -> str:
        return place

    def connect(self, place: str) -> None:  # noqa: B027
        """Does ahead of time what would delay this process's first read."""


def copy_into(file: BinaryIO, source: Path) -> None:
    with open(source, "rb") as original:
        shutil.copyfileobj(original, file, 1 << 20)


def replaced(place: str) -> InputError:
    return InputError(
        f"{place} was replaced after it was listed. Start a new run to use the new data."
    )


def vanished(place: str) -> InputError:
    return InputError(
        f"{place} was not found, though it was listed. Restore it, or start a new run without it."
    )


class _Reader(io.RawIOBase):
    def __init__(self, backend: Backend, entry: Entry) -> None:
        self._backend, self._entry, self._at = backend, entry, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        target = offset + (0, self._at, self._entry.size)[whence]
        if target < 0:
            raise OSError(f"cannot seek before the start of {self._entry.name}")
        self._at = target
        return target

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._next(CHUNK), b""))

    def _next(self, most: int) -> bytes:
        start, stop = self._at, min(self._at + min(most, CHUNK), self._entry.size)
        if start >= stop:
            return b""
        data = self._backend.read(self._entry.name, self._entry, start, stop)
        self._at = stop
        return data
