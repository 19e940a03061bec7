"""Host 0's run folder, served to hosts that cannot see it: their checkpoints gather there."""

import contextlib
import http.client
import json
import secrets
import socketserver
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from expkit.config.schema import Config
from expkit.errors import ExpkitError
from expkit.runs.folder import RunFolder
from expkit.storage.backend import CHUNK, Backend, OnProgress
from expkit.storage.objects import Entry, Listing
from expkit.storage.process import Counters
from expkit.storage.store import Store, is_absolute

URL = "relay://host-0"


@contextlib.contextmanager
def relayed(store: Store, address: str) -> Iterator[dict[str, Any]]:
    """Yields what `relayed_folder` needs."""
    with _Server((address, 0), _Handler) as server:
        server.store, server.key = store, secrets.token_hex(16)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield {"address": address, "port": server.server_address[1], "key": server.key}
        finally:
            server.shutdown()


def relayed_folder(config: Config, address: str, port: int, key: str) -> RunFolder:
    client = _Client(config, address, port, key)
    return _Folder(Store(URL, URL, client, config.storage), config.storage)


class _Folder(RunFolder):
    def child(self, name: str) -> RunFolder:
        url = self.store.url_of(name)
        return _Folder(Store(url, url, self.store.backend, self.storage), self.storage)


class _Client(Backend):
    def __init__(self, config: Config, address: str, port: int, key: str) -> None:
        super().__init__(config.storage, Counters())
        self._seconds = 2 * config.hardware.lost_timeout_s  # so that the heartbeats speak first
        self._server, self._key = (address, port), key

    def list(self, place: str, prefix: str, recursive: bool, on_progress: OnProgress) -> Listing:
        entries = json.loads(self._ask("list", place, recursive) or "[]")
        return Listing.of(Entry(prefix + name, *about) for name, *about in entries)

    def stat(self, place: str) -> Entry | None:
        about = self._ask("stat", place)
        return about and Entry(place, *json.loads(about))

    def read(self, place: str, entry: Entry, start: int, stop: int) -> bytes:
        return self._ask("read", place, entry.size, entry.version, start, stop) or b""

    def get(self, place: str) -> bytes | None:
        return self._ask("get", place)

    def put(self, place: str, source: Path) -> None:
        with source.open("rb") as file:
            self._ask("put", place, body=file, size=source.stat().st_size)

    def delete(self, place: str) -> None:
        self._ask("delete", place)

    def _ask(self, verb: str, place: str, *args: Any, body: Any = None, size: int = 0) -> Any:
        question = json.dumps([self._key, verb, place.removeprefix(URL).strip("/"), *args])
        client = http.client.HTTPConnection(*self._server, timeout=self._seconds, blocksize=1 << 20)
        try:
            with contextlib.closing(client):
                client.request("POST", f"/{quote(question)}", body, {"Content-Length": str(size)})
                content = (reply := client.getresponse()).read()
        except (OSError, http.client.HTTPException) as error:
            raise ExpkitError(f"Connection to host 0's run folder failed: {error}") from None
        if reply.status >= 400:
            raise ExpkitError(f"Host 0 cannot {verb} {place}: {content.decode()}")
        return content if reply.status == 200 else None


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 1024
    store: Store
    key: str


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        try:
            key, verb, name, *args = json.loads(unquote(self.path[1:]))
            outside = ".." in name.split("/") or is_absolute(name)
            if outside or not secrets.compare_digest(key, self.server.key):
                raise PermissionError("that is no part of this run")
            content = self._answer(self.server.store, verb, name, args)
            status = 204 if content is None else 200
        except Exception as error:
            status, content = 500, str(error).encode()
        with contextlib.suppress(OSError):  # the host has gone, which its line will show
            self.send_response_only(status)
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            self.wfile.write(content or b"")

    def _answer(self, store: Store, verb: str, name: str, args: list[Any]) -> bytes | None:
        match verb:
            case "list":
                inside = f"{name}/" if name else ""
                found = store.list(name, recursive=args[0])
                return json.dumps(
                    [(it.name.removeprefix(inside), *it[1:]) for it in found]
                ).encode()
            case "stat":
                return json.dumps(entry[1:]).encode() if (entry := store.stat(name)) else None
            case "read":
                return store.read(Entry(name, *args[:2]), *args[2:])
            case "get":
                return store.get(name)
            case "put":
                self._receive(store, name, int(self.headers["Content-Length"]))
            case "delete":
                store.delete(name)
        return None

    def _receive(self, store: Store, name: str, left: int) -> None:
        with store.open_write(name) as file:
            while left:
                if not (data := self.rfile.read(min(left, CHUNK))):
                    raise ConnectionError("the upload was cut short")
                left -= file.write(data)
