"""The embedded emulator: a folder served as a read-only bucket on loopback, by its own process.

It shares the cores with the training that it feeds, so its HTTP is the least that clients need.
"""

import asyncio
import json
import signal
import sys
from collections import Counter
from http import HTTPStatus
from typing import Any, cast

from expkit.storage.gcs_api import Answer, FolderApi

COUNTERS = "/emulator/counters"
_SLICE = 1 << 20  # a paced body is sent in pieces of this size


class Emulator:
    def __init__(self, api: FolderApi, latency_ms: float = 0, stream_mb_s: float = 0) -> None:
        self.api, self.latency_ms, self.stream_mb_s = api, latency_ms, stream_mb_s
        self.counters = Counter(requests=0, reads=0, bytes=0)

    async def listen(self) -> asyncio.Server:
        loop = asyncio.get_running_loop()
        return await loop.create_server(lambda: Connection(self), "127.0.0.1", 0, backlog=1024)

    def respond(self, connection: "Connection", answer: Answer) -> None:
        self.counters["requests"] += 1
        if answer.name is not None:
            self.counters.update(reads=1, bytes=len(answer.body))
        connection.send(answer, self.latency_ms / 1e3, self.stream_mb_s * 1e6)


class Connection(asyncio.Protocol):
    def __init__(self, emulator: Emulator) -> None:
        self._emulator = emulator
        self._received = b""
        self._loop = asyncio.get_running_loop()

    def connection_made(self, transport: Any) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        head, complete, _ = (self._received + data).partition(b"\r\n\r\n")
        self._received = b"" if complete else head
        if not complete:
            return
        self.asked = self._loop.time()
        request, *lines = head.decode("latin-1").split("\r\n")
        if request.count(" ") != 2:
            self.transport.close()
            return
        self._method, target, version = request.split(" ")
        headers = {k.lower(): v.strip() for k, _, v in (line.partition(":") for line in lines)}
        # The body of a refused write is never read, so its connection cannot be used again.
        self._last = (
            self._method not in ("GET", "HEAD")
            or version == "HTTP/1.0"
            or headers.get("connection") == "close"
        )
        if target == COUNTERS:
            self.send(Answer(200, json.dumps(self._emulator.counters).encode()))
        else:
            answer = self._emulator.api.answer(self._method, target, headers.get("range"))
            self._emulator.respond(self, answer)

    def head(self, answer: Answer) -> bytes:
        closing = "Connection: close\r\n" if self._last else ""
        return (
            f"HTTP/1.1 {answer.status} {HTTPStatus(answer.status).phrase}\r\n"
            f"{answer.headers}{closing}Content-Length: {len(answer.body)}\r\n\r\n"
        ).encode()

    def send(self, answer: Answer, delay_s: float = 0, bytes_per_s: float = 0) -> None:
        body = memoryview(b"" if self._method == "HEAD" else answer.body)

        def schedule(head: bytes, start: int) -> None:
            stop = min(start + _SLICE, len(body))
            due = self.asked + delay_s + (stop / bytes_per_s if bytes_per_s else 0)
            self._loop.call_at(due, write, head, start, stop)

        def write(head: bytes, start: int, stop: int) -> None:
            if self.transport.is_closing():
                return
            self.transport.write(head + body[start:stop])
            if stop < len(body):
                schedule(b"", stop)
            elif self._last:
                self.transport.close()

        schedule(self.head(answer), 0)


async def _serve(folder: str, bucket: str, latency_ms: str, stream_mb_s: str) -> None:
    emulator = Emulator(FolderApi(folder, bucket), float(latency_ms), float(stream_mb_s))
    server = await emulator.listen()
    print(server.sockets[0].getsockname()[1], flush=True)
    dismissed = asyncio.Event()
    asyncio.get_running_loop().add_reader(sys.stdin, dismissed.set)
    await dismissed.wait()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # ranks need batches until they have saved
    asyncio.run(_serve(*sys.argv[1:]))
