"""Files on this host, or on a mount."""

import errno
import mmap
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from expkit.errors import ExpkitError, InputError
from expkit.storage import listing
from expkit.storage.backend import Backend, OnProgress, copy_into, replaced, vanished
from expkit.storage.folders import children, file_stat, partial_name
from expkit.storage.objects import Entry, Listing
from expkit.storage.retries import Transient, retried

_ALIGN = 4096  # O_DIRECT wants offsets, lengths and buffers in whole blocks
_SYNCED = 1 << 20  # a checkpoint or a shard must outlive a power cut; small files are many
_PASSING = (errno.EIO, errno.EAGAIN, errno.ETIMEDOUT)


class Files(Backend):
    remote = False

    def list(self, place: str, prefix: str, recursive: bool, on_progress: OnProgress) -> Listing:
        def entries(folder: str) -> Iterator[Entry]:
            path = os.path.join(place, folder.removeprefix(prefix))
            with _explained("list", path):
                for name in children(path):
                    if name.endswith("/"):
                        yield Entry(folder + name, 0, 0)
                    elif status := file_stat(path + name):
                        yield Entry(folder + name, status.st_size, status.st_mtime_ns)

        return listing.gather(
            lambda folder, _: listing.runs(entries(folder), recursive), prefix, on_progress
        )

    def stat(self, place: str) -> Entry | None:
        with _explained("read", place):
            status = file_stat(place)
        return Entry(place, status.st_size, status.st_mtime_ns) if status else None

    def read(self, place: str, entry: Entry, start: int, stop: int) -> bytes:
        def attempt() -> bytes:
            try:
                return self._read(place, entry, start, stop)
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                raise vanished(place) from None
            except OSError as error:
                if error.errno == errno.ESTALE:
                    raise replaced(place) from None
                if self.remote and error.errno in _PASSING:
                    raise Transient(error.strerror) from None
                if self.storage.direct_io and error.errno == errno.EINVAL:
                    raise InputError(
                        f"The file system of {place} has no O_DIRECT; set storage.direct_io=false."
                    ) from None
                raise _explain("read", place, error) from None

        return retried(attempt, f"Reading {place}", self.storage.retry_s, self.counters)

    def _read(self, place: str, entry: Entry, start: int, stop: int) -> bytes:
        direct = self.storage.direct_io
        file = os.open(place, os.O_RDONLY | (os.O_DIRECT if direct else 0))
        try:
            data = (
                _read_aligned(file, start, stop) if direct else os.pread(file, stop - start, start)
            )
            status = os.fstat(file)  # afterwards, to catch a write during the read
        finally:
            os.close(file)
        if (status.st_size, status.st_mtime_ns) != (entry.size, entry.version):
            raise replaced(place)
        self.counters.add("fetched_bytes", len(data))
        if len(data) != stop - start:
            raise Transient(f"got {len(data)} of {stop - start} bytes")
        return data

    def get(self, place: str) -> bytes | None:
        absent = suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError)
        with _explained("read", place), absent:
            return Path(place).read_bytes()
        return None

    def open_read(self, place: str) -> BinaryIO:
        with _explained("read", place):
            return open(place, "rb")

    @contextmanager
    def open_write(self, place: str) -> Iterator[BinaryIO]:
        partial = partial_name(place)
        try:
            with _explained("write", place):
                os.makedirs(os.path.dirname(place), exist_ok=True)
                file = open(partial, "wb", buffering=1 << 20)  # noqa: SIM115
            with _explained("write", place, only=(errno.ENOSPC, errno.EDQUOT)), file:
                yield file
            with _explained("write", place):
                if os.path.getsize(partial) >= _SYNCED:
                    with open(partial, "rb") as written:
                        os.fsync(written.fileno())
                os.replace(partial, place)
        except BaseException:
            with suppress(OSError):
                os.unlink(partial)
            raise

    def put(self, place: str, source: Path) -> None:
        with self.open_write(place) as file:
            copy_into(file, source)

    def delete(self, place: str) -> None:
        with _explained("delete", place), suppress(FileNotFoundError, NotADirectoryError):
            if os.path.isdir(place) and not os.path.islink(place):
                shutil.rmtree(place)
            else:
                os.unlink(place)

    def identity(self, place: str) -> str:
        return os.path.realpath(place)


class MountedFiles(Files):
    remote = True


def _read_aligned(file: int, start: int, stop: int) -> bytes:
    first = start - start % _ALIGN
    with mmap.mmap(-1, stop + -stop % _ALIGN - first) as buffer:  # a mapping starts on a page
        count = os.preadv(file, [buffer], first)
        return buffer[start - first : min(count, stop - first)]


def _explain(verb: str, place: str, error: OSError) -> ExpkitError:
    message = f"Cannot {verb} {place}: {error.strerror}."
    if isinstance(error, PermissionError) or error.errno == errno.EROFS:
        return InputError(f"{message} Check its permissions, or use another folder.")
    if isinstance(error, FileNotFoundError | NotADirectoryError | FileExistsError):
        return InputError(f"{message} Check the path.")
    if error.errno == errno.ENOTCONN:
        return ExpkitError(f"{message} Its mount has died; for expkit's, see logs/gcsfuse.log.")
    return ExpkitError(message)


@contextmanager
def _explained(verb: str, place: str, only: tuple[int, ...] = ()) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if only and error.errno not in only:
            raise
        raise _explain(verb, place, error) from None
