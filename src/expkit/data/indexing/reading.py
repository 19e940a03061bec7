"""Three ways to get at a shard's headers: hop between them, stream it all, or unpack it first."""

import bz2
import gzip
import io
import lzma
import os
import posixpath
import zlib
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from expkit.data.indexing.keeping import fingerprint, making
from expkit.data.indexing.tar import BLOCK, BadTar
from expkit.storage.backend import CHUNK
from expkit.storage.converted import UNPACKED, hold, make_room
from expkit.storage.objects import Entry, Span
from expkit.storage.readahead import read_ahead
from expkit.storage.store import Store

PIECES_AHEAD = 2
LONGEST_HOP = 4 << 20  # the most bytes that one request takes of a run of small members
SMALL_GAP = 2048  # to skip fewer bytes than this is not worth a request

Advance = Callable[[int], None]
_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\x00": lzma.open,
}


class Hopper:
    """Reads little more than it is asked for: between large members, as much as the last time."""

    def __init__(self, store: Store, entry: Entry, advance: Advance) -> None:
        self._store = replace(store, cache=None)  # headers would only crowd out pictures
        self._entry, self._advance = entry, advance
        self._data, self._start = b"", 0
        self._run_start, self._run_stop = 0, 0  # the latest stretch of requests without a long gap

    def read(self, start: int, count: int) -> bytes:
        stop = start + count
        run = self._run_stop - self._run_start
        if start - self._run_stop > SMALL_GAP:
            self._run_start, ahead = start, min(run, 8 * BLOCK)
        else:
            ahead = min(run, LONGEST_HOP)
        self._run_stop = stop
        if min(stop, self._entry.size) > self._start + len(self._data):
            end = min(start + max(count, ahead, BLOCK), self._entry.size)
            self._advance(end - self._start - len(self._data))
            self._data, self._start = self._store.read(self._entry, start, end), start
        return self._data[start - self._start : stop - self._start]

    def close(self) -> None:
        pass


class Streamer:
    """Reads every byte once, in large pieces, which leaves them in the host's cache."""

    def __init__(self, store: Store, entry: Entry, advance: Advance) -> None:
        self._pieces = _pieces(store, entry, advance)
        self._data, self._start = b"", 0

    def read(self, start: int, count: int) -> bytes:
        while start + count > self._start + len(self._data):
            if (piece := next(self._pieces, None)) is None:
                break
            done = min(start - self._start, len(self._data))
            self._data, self._start = self._data[done:] + piece, self._start + done
        return self._data[start - self._start : start + count - self._start]

    def close(self) -> None:
        self._pieces.close()


Reader = Hopper | Streamer


def is_compressed(head: bytes) -> bool:
    return head.startswith(tuple(_OPENERS))


def unpacked(store: Store, entry: Entry, cache: Path, stream: Reader) -> Entry:
    """A plain copy of a compressed tar, made once."""
    folder = cache / UNPACKED / fingerprint(store.identity, entry)
    path = folder / f"{posixpath.basename(entry.name)}.unpacked"
    hold(cache, [path])
    with making(path):
        if not path.exists():
            make_room(cache, entry.size)  # pictures hardly shrink in an archive
            draft = folder / "draft"
            try:
                _decompress(stream, draft)
                os.utime(draft, ns=(0, 0))  # a copy that is made again has the same version
                os.rename(draft, path)
            finally:
                draft.unlink(missing_ok=True)
    copy = store.stat(str(path))
    assert copy is not None
    return copy


def _decompress(stream: Reader, target: Path) -> None:
    head = stream.read(0, BLOCK)
    opener = next(opener for magic, opener in _OPENERS.items() if head.startswith(magic))
    with opener(_File(stream)) as plain, target.open("wb") as out:
        while True:
            try:
                data = plain.read(1 << 20)
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise BadTar(f"can't be decompressed ({error})") from None
            if not data:
                break
            out.write(data)
        out.flush()
        os.fsync(out.fileno())


class _File(io.RawIOBase):
    def __init__(self, stream: Reader) -> None:
        self._stream, self._at = stream, 0

    def read(self, size: int = -1) -> bytes:
        data = self._stream.read(self._at, size)
        self._at += len(data)
        return data


def _pieces(store: Store, entry: Entry, advance: Advance) -> Generator[bytes, None, None]:
    spans = ([Span(entry, at, min(at + CHUNK, entry.size))] for at in range(0, entry.size, CHUNK))
    with closing(read_ahead(store, spans, depth=PIECES_AHEAD)) as groups:
        for (piece,) in groups:
            advance(len(piece))
            yield piece
