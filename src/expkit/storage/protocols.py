"""Every other protocol, through fsspec."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import fsspec

from expkit.config.storage import StorageConfig
from expkit.errors import ExpkitError, InputError
from expkit.storage import listing, places
from expkit.storage.backend import Backend, OnProgress, replaced, vanished
from expkit.storage.folders import PARTIAL, partial_name
from expkit.storage.objects import Entry, Listing
from expkit.storage.process import Counters, PerProcess
from expkit.storage.retries import Transient, Unreached, retried

T = TypeVar("T")

SESSIONS = 8  # for a protocol such as FTP, whose client does one thing at a time
SLOWEST = 100e3  # bytes a second; a slower transfer counts as stalled
# What file systems call the things that change with the content, the surest first.
_MARKS = (
    *("ETag", "etag", "CRC", "blob_id", "sha"),
    *("mtime", "modify", "Last-Modified", "LastModified", "last_modified", "modified", "created"),
)


def check_protocol(url: str) -> None:
    for part in filter(places.is_url, url.split("::")):
        try:
            fsspec.get_filesystem_class(places.protocol(part))
        except (ValueError, ImportError) as error:
            raise InputError(f"Cannot open {url}: {error}") from None


class _Sessions:
    """One process's file systems for one server."""

    def __init__(self) -> None:
        self._idle: list[Any] = []
        self._shared = None
        self._turns = threading.Semaphore(SESSIONS)

    @contextmanager
    def one(self, place: str) -> Iterator[Any]:
        if self._shared is None:
            with self._turns:
                try:
                    system = self._idle.pop()
                except IndexError:
                    system, _ = fsspec.url_to_fs(
                        place, skip_instance_cache=True, use_listings_cache=False
                    )
                if not system.async_impl:
                    yield system
                    self._idle.append(system)  # not after an error, which may have broken it
                    return
                self._shared = system
        yield self._shared


class Protocol(Backend):
    def __init__(self, storage: StorageConfig, counters: Counters) -> None:
        super().__init__(storage, counters)
        self._servers: PerProcess[dict[str, _Sessions]] = PerProcess(dict)

    def list(self, place: str, prefix: str, recursive: bool, on_progress: OnProgress) -> Listing:
        # A task is a folder, or a file whose size the folder's listing did not give.
        def visit(task: str, idle: bool) -> listing.Found[str]:
            here = places.join(place, task.removeprefix(prefix))
            if task != prefix and not task.endswith("/"):
                entry = self.stat(here)
                return [Listing.of([entry._replace(name=task)] if entry else [])], []
            found = self._call("Listing", here, _children) or {}
            entries = [_entry(task + name, found[name]) for name in sorted(found)]
            if all(info["size"] is not None for info in found.values()):
                return listing.runs(entries, recursive)
            folders = [entry for entry in entries if entry.name.endswith("/") and not recursive]
            later = [e.name for e in entries if recursive or not e.name.endswith("/")]
            return [Listing.of([folder]) for folder in folders], later

        return listing.gather(visit, prefix, on_progress)

    def stat(self, place: str) -> Entry | None:
        info = self._call("Reading", place, lambda fs, path: fs.info(path, **self._limit(fs, 0)))
        # A web server answers for a folder with a page, at an address that ends in a slash.
        if not info or info["type"] != "file" or info.get("url", "").endswith("/"):
            return None
        if info["size"] is None:
            raise InputError(f"The server gives no size for {place}; copy the data elsewhere.")
        return _entry(place, info)

    def read(self, place: str, entry: Entry, start: int, stop: int) -> bytes:
        def fetch(system: Any, path: str) -> bytes:
            bounds = {"start": start, "end": stop} if stop - start < entry.size else {}
            data = system.cat_file(path, **bounds, **self._limit(system, stop - start))
            self.counters.add("fetched_bytes", len(data))
            # Afterwards, to catch a replacement during the read.
            if _entry(entry.name, system.info(path, **self._limit(system, 0))) != entry:
                raise replaced(place)
            if len(data) == entry.size:  # some servers ignore ranges
                return data[start:stop]
            if len(data) != stop - start:
                raise Transient(f"got {len(data)} of {stop - start} bytes")
            return data

        data = self._call("Reading", place, fetch)
        if data is None:
            raise vanished(place)
        return data

    def get(self, place: str) -> bytes | None:
        return self._call("Reading", place, lambda system, path: system.cat_file(path))

    def put(self, place: str, source: Path) -> None:
        def upload(system: Any, path: str) -> bool:
            if _is_web(system):
                raise NotImplementedError
            system.makedirs(path.rpartition("/")[0], exist_ok=True)
            system.put_file(str(source), partial := partial_name(path))
            system.mv(partial, path)
            return True

        if not self._call("Writing", place, upload):
            raise InputError(f"Cannot write {place}: its bucket or folder was not found.")

    def delete(self, place: str) -> None:
        self._call("Deleting", place, lambda system, path: system.rm(path, recursive=True))

    def _limit(self, system: Any, nbytes: int) -> dict[str, float]:
        return {"timeout": self.storage.stall_s + nbytes / SLOWEST} if system.async_impl else {}

    def _call(self, verb: str, place: str, action: Callable[[Any, str], T]) -> T | None:
        """The action's result, or None if there is no such object."""
        inner, _, outer = place.partition("::")
        server = outer or "/".join(inner.split("/")[:3])
        sessions = self._servers.get().setdefault(server, _Sessions())

        def attempt() -> T | None:
            try:
                with sessions.one(place) as system:
                    path = system._strip_protocol(inner)
                    return action(system, quote(path, "/:@%[]") if _is_web(system) else path)
            except (ExpkitError, Transient):
                raise
            except Exception as error:  # each protocol has its own kinds
                if failure := _translate(error, f"{verb} {place}"):
                    raise failure from None
                return None

        return retried(attempt, f"{verb} {place}", self.storage.retry_s, self.counters)


def _is_web(system: Any) -> bool:
    return "http" in system.protocol


def _children(system: Any, path: str) -> dict[str, dict[str, Any]]:
    folder = path.rstrip("/") + "/"
    found = {}
    for info in system.ls(folder if _is_web(system) else path, detail=True):
        name = info["name"].lstrip("/").removeprefix(folder.lstrip("/")).rstrip("/")
        if _is_web(system):  # a page also links to its own sortings, and to other places
            name = "" if set(name) & set("?#") else unquote(name)
        itself = info["name"].strip("/") == path.strip("/")
        if name not in ("", ".") and "/" not in name and not itself and not name.endswith(PARTIAL):
            found[name + "/" * (info["type"] == "directory")] = info
    return found


def _entry(name: str, info: dict[str, Any]) -> Entry:
    if name.endswith("/"):
        return Entry(name, 0, 0)
    mark = next((info[key] for key in _MARKS if info.get(key)), "")
    text = str(mark.timestamp() if isinstance(mark, datetime) else mark)
    digest = hashlib.blake2b(text.encode(), digest_size=7).digest()
    return Entry(name, info["size"] or 0, int.from_bytes(digest))


def _translate(error: Exception, what: str) -> Exception | None:
    """None if the error means that nothing is there."""
    cause = error.__cause__ or error  # fsspec reports many failures as a missing file
    status = getattr(cause, "status", None)
    kinds = {kind.__name__ for kind in type(cause).__mro__}
    reason = str(cause).partition("\n")[0] or type(cause).__name__
    if status in (401, 403) or isinstance(cause, PermissionError):
        return InputError(f"{what} is not allowed: {reason}. Check the credentials.")
    if isinstance(status, int) and (status in (408, 429) or status >= 500):
        return Transient(f"HTTP {status}")
    if kinds & {"ConnectionRefusedError", "gaierror", "ClientConnectorError"}:
        return Unreached(reason)
    passing = {"ConnectionError", "TimeoutError", "EOFError", "error_temp"}
    if kinds & {*passing, "ClientConnectionError", "ClientPayloadError"}:
        return Transient(reason)
    if isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError | KeyError):
        return None
    if isinstance(error, NotImplementedError):
        return InputError(f"{what} is not possible with this protocol; use a folder or a bucket.")
    return ExpkitError(f"{what} failed: {reason}")
