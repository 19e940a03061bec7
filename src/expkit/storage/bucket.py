"""Google Cloud Storage, through its JSON API."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlencode

from expkit.config.storage import StorageConfig
from expkit.errors import ExpkitError, InputError
from expkit.formats import load_json
from expkit.storage import credentials, listing, places
from expkit.storage.backend import Backend, OnProgress, replaced, vanished
from expkit.storage.client import Client, Reply
from expkit.storage.objects import Entry, Listing
from expkit.storage.process import Counters, PerProcess
from expkit.storage.retries import Transient, Unreached, retried

T = TypeVar("T")
_ERRORS = "surrogateescape"


class _Page(NamedTuple):
    """A request for the next names from `start` up to `end`; an empty `end` is no limit."""

    start: str = ""
    end: str = ""
    token: str = ""


class Bucket(Backend):
    def __init__(self, storage: StorageConfig, counters: Counters) -> None:
        super().__init__(storage, counters)
        self.endpoint = places.endpoint(storage)
        self.loopback = places.is_loopback(self.endpoint)
        self.anonymous = storage.anonymous or self.loopback
        self._client = PerProcess(partial(Client, self.endpoint, storage.stall_s))
        self._gcsfs = PerProcess(partial(credentials.filesystem, self.endpoint, self.anonymous))

    def list(self, place: str, prefix: str, recursive: bool, on_progress: OnProgress) -> Listing:
        bucket, key = _split(place)
        folder = f"{key}/" if key else ""

        def visit(page: _Page, idle: bool) -> listing.Found[_Page]:
            found, token = self._page(bucket, folder, page, recursive)
            inside = [e for e in found if page.start <= e.name and not "" < page.end <= e.name]
            part = Listing.of(
                Entry(prefix + name[len(folder) :], size, version)
                for name, size, version in inside
                if name != folder and not (recursive and name.endswith("/"))  # folder markers
            )
            if not token or (found and "" < page.end <= found[-1].name):
                return [part], []
            if not (idle and recursive and found and len(inside) == len(found)):
                return [part], [page._replace(token=token)]
            return [part], _divide(found[0].name, found[-1].name, page, len(folder))

        return listing.gather(visit, _Page(), on_progress)

    def _page(
        self, bucket: str, folder: str, page: _Page, recursive: bool
    ) -> tuple[Sequence[Entry], str | None]:
        query = {
            "prefix": folder,
            "delimiter": "" if recursive else "/",
            "startOffset": page.start,
            "endOffset": page.end,
            "pageToken": page.token,
            "fields": "items(name,size,generation),prefixes,nextPageToken",
        }
        given = urlencode({k: v for k, v in query.items() if v}, quote_via=quote, errors=_ERRORS)
        found = self._call(
            "GET", f"gs://{bucket}/{folder}", f"/storage/v1/b/{bucket}/o?{given}", _listed
        )
        if found is None:
            raise InputError(
                f"The bucket gs://{bucket} was not found at {self.endpoint} (404). "
                "Check storage.bucket, or the URL."
            )
        return found

    def stat(self, place: str) -> Entry | None:
        if not _split(place)[1]:
            return None
        return self._call("GET", place, _target(place), lambda it: _entry(place, _json(it)))

    def read(self, place: str, entry: Entry, start: int, stop: int) -> bytes:
        whole = stop - start == entry.size

        def check(reply: Reply) -> bytes:
            self.counters.add("fetched_bytes", len(reply.body))
            if reply.headers["x-goog-stored-content-encoding"] == "gzip":
                raise InputError(
                    f"{place} is stored with Content-Encoding: gzip, so it has no byte ranges. "
                    "Upload it without that encoding."
                )
            generation = reply.headers["x-goog-generation"]
            ranged = reply.status == 206
            sent, _, total = reply.headers.get("Content-Range", "").partition("/")
            size = total if ranged else reply.headers["Content-Length"]
            if (generation and int(generation) != entry.version) or (
                size and int(size) != entry.size
            ):
                raise replaced(place)
            if ranged and sent not in ("", f"bytes {start}-{stop - 1}"):
                raise Transient(f"got {sent} in place of {start}-{stop - 1}")
            expected = stop - start if ranged else entry.size
            if len(reply.body) != expected:
                raise Transient(f"got {len(reply.body)} of {expected} bytes")
            # Emulators ignore the precondition, and parts of two versions must never be mixed.
            if not generation and not whole and self.stat(place) != entry._replace(name=place):
                raise replaced(place)
            return reply.body if ranged else reply.body[start:stop]

        target = f"/download{_target(place)}?alt=media&ifGenerationMatch={entry.version}"
        headers = {} if whole else {"Range": f"bytes={start}-{stop - 1}"}
        data = self._call("GET", place, target, check, headers)
        if data is None:
            raise vanished(place)
        return data

    def get(self, place: str) -> bytes | None:
        if not _split(place)[1]:
            return None
        data = self._call("GET", place, f"/download{_target(place)}?alt=media", lambda r: r.body)
        self.counters.add("fetched_bytes", len(data or b""))
        return data

    def put(self, place: str, source: Path) -> None:
        os.stat(source)  # so that a missing file is not reported as a missing bucket

        def attempt() -> None:
            try:
                self._gcsfs.get().put_file(str(source), place)
            except FileNotFoundError:
                raise InputError(
                    f"Cannot write {place}: its bucket was not found at {self.endpoint} (404). "
                    "Create it, or check the URL."
                ) from None
            except Exception as error:  # gcsfs raises its own, aiohttp's and built-in kinds
                reason = str(error).partition("\n")[0] or type(error).__name__
                if credentials.may_pass(error):  # gcsfs itself gives up after half a minute
                    raise (Transient if self._client.get().answered else Unreached)(
                        reason
                    ) from None
                raise ExpkitError(
                    f"Cannot write {place}: {reason}. Check the network, and that the account "
                    "has roles/storage.objectUser on the bucket."
                ) from None

        retried(attempt, f"Writing {place}", self.storage.retry_s, Counters())

    def delete(self, place: str) -> None:
        def remove(one: str) -> None:
            self._call("DELETE", one, _target(one), lambda reply: None)

        if _split(place)[1]:
            remove(place)
        with ThreadPoolExecutor(4) as pool:
            for _ in pool.map(remove, self.list(place, f"{place}/", True, None).names):
                pass

    def identity(self, place: str) -> str:
        if self.endpoint == places.GOOGLE:
            return place
        return f"{place} at {'loopback' if self.loopback else self.endpoint}"

    def connect(self, place: str) -> None:
        self._client.get()
        if not self.anonymous:
            self._gcsfs.get()

    def _call(
        self,
        method: str,
        place: str,
        target: str,
        parse: Callable[[Reply], T],
        headers: dict[str, str] | None = None,
    ) -> T | None:
        """The parsed reply, or None for a 404."""

        def attempt() -> T | None:
            login = {} if self.anonymous else credentials.headers(self._gcsfs.get())
            reply = self._client.get().request(method, target, login | (headers or {}))
            if reply.status < 300:
                try:
                    return parse(reply)
                except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
                    raise Unreached("the reply is not Cloud Storage's") from None
            if reply.status != 404:
                raise self._refusal(reply, method, place)
            return None

        verb = "Reading" if method == "GET" else "Deleting"
        return retried(attempt, f"{verb} {place}", self.storage.retry_s, self.counters)

    def _refusal(self, reply: Reply, method: str, place: str) -> Exception:
        status = reply.status
        if status in (408, 429) or status >= 500:
            return Transient(f"HTTP {status}")
        if status in (412, 416):
            return replaced(place)
        if status == 401:
            remedy = (
                "Unset storage.anonymous and log in."
                if self.storage.anonymous
                else credentials.LOG_IN
            )
            return InputError(f"{place} needs valid credentials (401). {remedy}")
        if status == 403:
            role = "objectViewer" if method == "GET" else "objectUser"
            return InputError(
                f"Access to {place} is denied (403). "
                f"Grant the account roles/storage.{role} on the bucket."
            )
        reason = " ".join(reply.body[:300].decode(errors="replace").split())
        return ExpkitError(f"{self.endpoint} refused a request for {place} ({status}): {reason}")


def _divide(first: str, last: str, page: _Page, fixed: int) -> list[_Page]:
    """Cuts the names after a full page into ranges that can be listed side by side.

    Names are likely to go on varying in the places before the one where this page's did.
    """
    varied = next((i for i, letter in enumerate(last) if first[i : i + 1] != letter), len(last) - 1)
    cuts = [last[:i] + chr(ord(last[i]) + 1) for i in range(varied, fixed - 1, -1) if last[i] < "~"]
    # U+0001 is the first character that an object's name may hold.
    bounds = [last + "\x01", *(cut for cut in cuts if not "" < page.end <= cut), page.end]
    return [_Page(start, end) for start, end in pairwise(bounds)]


def _split(place: str) -> tuple[str, str]:
    bucket, _, key = place.removeprefix("gs://").partition("/")
    return bucket, key


def _target(place: str) -> str:
    bucket, key = _split(place)
    return f"/storage/v1/b/{bucket}/o/{quote(key, safe='', errors=_ERRORS)}"


def _listed(reply: Reply) -> tuple[Sequence[Entry], str | None]:
    """A page may be empty although others follow."""
    body = _json(reply)
    entries = [_entry(item["name"], item) for item in body.get("items") or ()]
    entries += [Entry(name, 0, 0) for name in body.get("prefixes") or ()]
    if not all(isinstance(entry.name, str) for entry in entries):
        raise TypeError
    return sorted(entries), body.get("nextPageToken")


def _entry(name: str, item: dict[str, Any]) -> Entry:
    size, generation = int(item["size"]), int(item["generation"])
    if not (0 <= size < 2**63 and 0 <= generation < 2**63):
        raise ValueError
    return Entry(name, size, generation)


def _json(reply: Reply) -> Any:
    return load_json(reply.body, "The reply")
