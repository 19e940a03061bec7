"""Files that grow while a run goes on: logs, metrics and traces.

A bucket cannot append. There, a journal is NAME, NAME.1, NAME.2 and so on, and only the last piece
is ever uploaded again.
"""

import itertools
import os
import threading
from collections.abc import Iterator
from io import FileIO
from pathlib import Path
from types import TracebackType

from expkit.errors import InputError
from expkit.storage.store import Store

PIECE_BYTES = 1 << 20
UPLOAD_SECONDS = 5.0
_TAIL_BYTES = 1 << 16


def local_path(store: Store, name: str = "") -> Path | None:
    """Where `name` is on this machine's disk, if it is."""
    url = store.url_of(name)
    return None if "://" in url else Path(url)


def read_journal(store: Store, name: str) -> bytes:
    pieces = (store.get(_piece_name(name, number)) for number in itertools.count())
    return b"".join(iter(pieces.__next__, None))


def rewrite_journal(store: Store, name: str, data: bytes) -> None:
    """Replaces the content by `data`, which is kept whole in the first piece."""
    last = _last_piece(store, name)
    store.write(name, data)
    for number in range(last, 0, -1):
        store.delete(_piece_name(name, number))


def last_line(store: Store, name: str) -> bytes:
    """The latest whole line, without reading the rest."""
    piece = _piece_name(name, _last_piece(store, name))
    size = entry.size if (entry := store.stat(piece)) else 0
    tail = _read_from(store, piece, max(0, size - min(_TAIL_BYTES, PIECE_BYTES)))
    return tail.rpartition(b"\n")[0].rpartition(b"\n")[2]


def _piece_name(name: str, number: int) -> str:
    return f"{name}.{number}" if number else name


def _last_piece(store: Store, name: str) -> int:
    return next(it for it in itertools.count() if not store.stat(_piece_name(name, it + 1)))


def _read_from(store: Store, piece: str, start: int) -> bytes:
    """Up to a piece's worth of bytes, of something that may be growing meanwhile."""
    while (entry := store.stat(piece)) and entry.size > start:
        if local_path(store, piece):
            with store.open_read(piece) as file:
                file.seek(start)
                return file.read(PIECE_BYTES)
        try:
            return store.read(entry, start, start + PIECE_BYTES)
        except InputError:
            if store.stat(piece) == entry:  # else it was uploaded again just then
                raise
    return b""


class Follower:
    """Reads each byte of a journal once, as it grows."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name
        self._number = self._offset = 0

    def news(self) -> Iterator[bytes]:
        while True:
            # Asked first, since a piece is final once the next exists.
            final = self._store.stat(_piece_name(self._name, self._number + 1))
            piece = _piece_name(self._name, self._number)
            while data := _read_from(self._store, piece, self._offset):
                self._offset += len(data)
                yield data
            if not final:
                return
            self._number, self._offset = self._number + 1, 0


class Journal:
    """Appends to `name`. On a disk each write is visible at once; in a bucket, within seconds."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name
        self._file: FileIO | None = None
        self._closed, self._flushing = threading.Event(), threading.Lock()
        self._number = _last_piece(store, name)  # also on a disk, in a copy of a bucket's folder
        if path := local_path(store, _piece_name(name, self._number)):
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = FileIO(path, "a")
            return
        self._piece = store.get(_piece_name(name, self._number)) or b""
        self._waiting: list[bytes] = []
        threading.Thread(target=self._upload_regularly, daemon=True).start()

    def write(self, text: str) -> None:
        data = text.encode(errors="backslashreplace")
        if self._file is None:
            self._waiting.append(data)
            return
        while data:
            data = data[self._file.write(data) :]

    def flush(self) -> None:
        """Returns once all that was written would survive the loss of this machine.

        Any thread may call it, also during or after the closing.
        """
        with self._flushing:
            if self._file is None:
                self._upload()
            elif not self._file.closed:
                os.fsync(self._file)

    def _upload(self) -> None:
        count = len(self._waiting)
        data = b"".join(self._waiting[:count])
        self._waiting[:count] = [data]
        while data:
            if not (part := self._next_part(data)):
                self._number, self._piece = self._number + 1, b""
                continue
            self._store.write(_piece_name(self._name, self._number), self._piece + part)
            self._piece += part
            self._waiting[0] = data = data[len(part) :]

    def _next_part(self, data: bytes) -> bytes:
        """What the piece has room for, in whole lines, so that no stale piece has half a row."""
        fits = data[: max(0, PIECE_BYTES - len(self._piece))]
        if len(fits) == len(data):
            return fits
        lines = fits[: fits.rfind(b"\n") + 1]
        return lines if lines or self._piece else fits

    def _upload_regularly(self) -> None:
        while not self._closed.wait(UPLOAD_SECONDS):
            try:
                self.flush()
            except Exception:  # the text is kept; a lasting fault surfaces in the next save
                continue

    def __enter__(self) -> "Journal":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._closed.set()
        self.flush()
        if self._file is not None:
            with self._flushing:
                self._file.close()
