"""Files that grow while a run goes on: logs, metrics and traces.

A bucket cannot append. There, a journal is NAME, NAME.1, NAME.2 and so on, and only the last piece
is ever uploaded again.
"""

import itertools
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType

from expkit.storage.store import Store

PIECE_BYTES = 1 << 20
UPLOAD_SECONDS = 5.0


def local_path(store: Store, name: str = "") -> Path | None:
    """Where `name` is on this machine's disk, if it is."""
    url = store.url_of(name)
    return None if "://" in url else Path(url)


def read_journal(store: Store, name: str) -> bytes:
    return b"".join(piece for _, piece in _pieces(store, name))


def rewrite_journal(store: Store, name: str, data: bytes) -> None:
    """Replaces the content by `data`, which is kept whole in the first piece."""
    later = [piece_name for piece_name, _ in _pieces(store, name)][1:]
    store.write(name, data)
    for piece_name in reversed(later):
        store.delete(piece_name)


def _piece_name(name: str, number: int) -> str:
    return f"{name}.{number}" if number else name


def _pieces(store: Store, name: str) -> Iterator[tuple[str, bytes]]:
    for number in itertools.count():
        if (piece := store.get(_piece_name(name, number))) is None:
            return
        yield _piece_name(name, number), piece


class Journal:
    """Appends to `name`. On a disk each write is visible at once; in a bucket, within seconds."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name
        self._file: int | None = None
        self._closed = threading.Event()
        if path := local_path(store, name):
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
            return
        self._number, self._piece = 0, b""
        while store.stat(_piece_name(name, self._number + 1)):
            self._number += 1
        self._piece = store.get(_piece_name(name, self._number)) or b""
        self._waiting: list[bytes] = []
        self._uploading = threading.Lock()
        threading.Thread(target=self._upload_regularly, daemon=True).start()

    def write(self, text: str) -> None:
        data = text.encode(errors="backslashreplace")
        if self._file is None:
            self._waiting.append(data)
            return
        while data:
            data = data[os.write(self._file, data) :]

    def flush(self) -> None:
        """Returns once all that was written would survive the loss of this machine."""
        if self._file is not None:
            os.fsync(self._file)
            return
        with self._uploading:
            count = len(self._waiting)
            data = b"".join(self._waiting[:count])
            self._waiting[:count] = [data]
            while data:
                if len(self._piece) >= PIECE_BYTES:
                    self._number, self._piece = self._number + 1, b""
                room = PIECE_BYTES - len(self._piece)
                self._store.write(_piece_name(self._name, self._number), self._piece + data[:room])
                self._piece += data[:room]
                self._waiting[0] = data = data[room:]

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
        if self._file is None:
            self.flush()
        else:
            os.close(self._file)
