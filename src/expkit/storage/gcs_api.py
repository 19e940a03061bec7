"""The reading half of GCS's JSON API, answered from a local folder."""

import json
import os
import re
import time
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote

from expkit.storage.folders import children, file_stat

PAGE = 1000
_ERRORS = "surrogateescape"
_ROUTES = (
    re.compile(r"(?:/download)?/storage/v1/b/([^/]+)(?:(/o)(?:/(.+))?)?"),
    re.compile(r"/([^/]+)()/(.+)"),  # the XML API's download, which Go's client uses
)


class Answer(NamedTuple):
    status: int
    body: bytes | memoryview
    headers: str = "Content-Type: application/json\r\n"
    name: str | None = None  # of the object, if the body is its bytes


def refusal(status: int, message: str) -> Answer:
    return Answer(status, json.dumps({"error": {"code": status, "message": message}}).encode())


class FolderApi:
    """A generation is the file's modification time in nanoseconds, like a local version."""

    def __init__(self, folder: str, bucket: str, page: int = PAGE) -> None:
        self.folder, self.bucket, self.page = os.path.join(folder, ""), bucket, page

    def answer(self, method: str, target: str, byte_range: str | None) -> Answer:
        path, _, query_text = target.partition("?")
        match = _ROUTES[0].fullmatch(path) or _ROUTES[1].fullmatch(path)
        if method not in ("GET", "HEAD"):
            return refusal(403, "This emulator is read-only.")
        if not match or match[1] != self.bucket:
            return refusal(404, "The specified bucket does not exist.")
        query = dict(parse_qsl(query_text, errors=_ERRORS))
        name = unquote(match[3] or "", errors=_ERRORS)
        try:
            if match[2] is None:
                return _json({"kind": "storage#bucket", "name": self.bucket})
            if not name:
                return self._list(query)
            status = file_stat(self.folder + name) if _is_inside(name) else None
            if not status or query.get("generation") not in (None, str(status.st_mtime_ns)):
                return refusal(404, "No such object.")
            if query.get("ifGenerationMatch") not in (None, str(status.st_mtime_ns)):
                return refusal(412, "The generation does not match.")
            if match[2] and query.get("alt") != "media":
                return _json(self._resource(name, status))
            return self._download(name, status, byte_range)
        except PermissionError:
            return refusal(403, "The file may not be read.")
        except ValueError as error:
            return refusal(400, str(error))
        except OSError as error:
            return refusal(503, str(error))

    def _download(self, name: str, status: os.stat_result, byte_range: str | None) -> Answer:
        size, generation = status.st_size, status.st_mtime_ns
        start, stop = 0, size
        headers = (
            "Content-Type: application/octet-stream\r\n"
            f"x-goog-generation: {generation}\r\nx-goog-metageneration: 1\r\n"
        )
        if byte_range and size:
            first, _, last = byte_range.removeprefix("bytes=").partition("-")
            start = int(first) if first else max(0, size - int(last))
            stop = min(size, int(last) + 1) if first and last else size
            if start >= stop:
                return refusal(416, "The range is outside the object.")
            headers += f"Content-Range: bytes {start}-{stop - 1}/{size}\r\n"
        with open(self.folder + name, "rb", buffering=0) as file:
            body = os.pread(file.fileno(), stop - start, start)
            if os.fstat(file.fileno()).st_mtime_ns != generation:
                return refusal(503, "The file is being written.")
        return Answer(206 if byte_range and size else 200, body, headers, name)

    def _list(self, query: dict[str, str]) -> Answer:
        prefix, end = query.get("prefix", ""), query.get("endOffset")
        token = unquote(query.get("pageToken", ""), errors=_ERRORS)
        start = max(prefix, query.get("startOffset", ""), token)
        folder = prefix[: prefix.rfind("/") + 1]
        most = min(int(query.get("maxResults") or 0) or self.page, self.page)
        brief = query.get("fields", "").startswith("items(name,size,generation)")
        reply: dict[str, Any] = {"kind": "storage#objects", "items": [], "prefixes": []}
        names = self._walk(folder, start, not query.get("delimiter")) if _is_inside(folder) else ()
        for count, name in enumerate(names):
            if not name.startswith(prefix) or (end and name >= end):
                break
            if count == most:
                reply["nextPageToken"] = quote(name, errors=_ERRORS)
                break
            if name.endswith("/"):
                reply["prefixes"].append(name)
            elif status := file_stat(self.folder + name):
                reply["items"].append(self._resource(name, status, brief))
        return _json(reply)

    def _walk(self, folder: str, start: str, recursive: bool) -> Iterator[str]:
        names = _children(self.folder + folder)
        here = start[len(folder) :] if start.startswith(folder) else ""
        first = bisect_left(names, "".join(here.partition("/")[:2]))
        if start > folder and not start.startswith(folder):
            return
        for name in islice(names, first, None):
            if recursive and name.endswith("/"):
                yield from self._walk(folder + name, start, recursive)
            else:
                yield folder + name

    def _resource(self, name: str, status: os.stat_result, brief: bool = False) -> dict[str, str]:
        item = {"name": name, "size": str(status.st_size), "generation": str(status.st_mtime_ns)}
        if not brief:
            seconds, nanoseconds = divmod(status.st_mtime_ns, 10**9)
            stamp = time.strftime(f"%Y-%m-%dT%H:%M:%S.{nanoseconds:09d}Z", time.gmtime(seconds))
            item.update(kind="storage#object", bucket=self.bucket, metageneration="1")
            item.update(timeCreated=stamp, updated=stamp)
        return item


def _children(folder: str) -> list[str]:
    """Remembered between pages, unless the folder changed too recently for its time to tell."""
    try:
        changed = os.stat(folder).st_ctime_ns
    except (FileNotFoundError, NotADirectoryError):
        return []
    return _remembered(folder, changed) if time.time_ns() - changed > 1e9 else children(folder)


@lru_cache(maxsize=256)
def _remembered(folder: str, changed: int) -> list[str]:
    return children(folder)


def _is_inside(name: str) -> bool:
    return not name.startswith("/") and ".." not in name.split("/")


def _json(value: dict[str, Any]) -> Answer:
    return Answer(200, json.dumps(value).encode())
