"""Buckets on loopback for tests: a folder served with latency and faults, and a writable one."""

import asyncio
import threading
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

from expkit.config.storage import StorageConfig
from expkit.storage.emulator import Emulator
from expkit.storage.gcs_api import PAGE, FolderApi, refusal
from expkit.storage.opening import store_at


@dataclass
class Faults:
    """Each `*_every=N` strikes every Nth request; 0 is never. Change them at any time."""

    error_every: int = 0  # answered with each of `statuses` in turn
    statuses: tuple[int, ...] = (503, 429, 500, 408)
    cut_every: int = 0  # the connection closes halfway through the body
    stall_every: int = 0  # half the body, then silence; keep storage.stall_s small


@dataclass
class Bucket:
    name: str
    endpoint: str

    @property
    def url(self):
        return f"gs://{self.name}"

    def config(self, storage="gcs", **settings):
        """A `storage` group whose base is this bucket."""
        ours = {"bucket": self.name, "endpoint": self.endpoint, "anonymous": True}
        target = f"expkit.storage.{storage}.open_{storage}"
        return StorageConfig(name=storage, _target_=target, **ours | settings)

    def overrides(self):
        """The same, for a command line."""
        return [
            f"storage.bucket={self.name}",
            f"storage.endpoint={self.endpoint}",
            "storage.anonymous=true",
        ]

    def store(self, folder="", **settings):
        """An uncached Store."""
        return store_at(f"{self.url}/{folder}", self.config(**settings))


@dataclass
class ServedBucket(Bucket):
    faults: Faults = field(default_factory=Faults)
    requests: int = 0  # of every kind, failed ones included
    failed: int = 0  # requests that a fault struck
    reads: Counter = field(default_factory=Counter)  # whole replies with bytes, by object name
    sent: Counter = field(default_factory=Counter)  # bytes of objects sent, by object name
    most_in_flight: int = 0  # requests within one latency of each other

    @property
    def bytes(self):
        return sum(self.sent.values())

    def reset(self):
        self.requests = self.failed = self.most_in_flight = 0
        self.reads, self.sent = Counter(), Counter()


class _Faulty(Emulator):
    bucket: ServedBucket

    def __init__(self, *args):
        super().__init__(*args)
        self.transports = set()
        self._in_flight = 0

    def respond(self, connection, answer):
        bucket, faults = self.bucket, self.bucket.faults
        self.transports.add(connection.transport)
        bucket.requests += 1
        self._in_flight += 1
        bucket.most_in_flight = max(bucket.most_in_flight, self._in_flight)
        # By the reply's own clock, so that it lands first however late this thread runs.
        landing = connection.asked + self.latency_ms / 1e3 * 0.9
        asyncio.get_running_loop().call_at(landing, self._land)

        def strikes(every):
            return every and bucket.requests % every == 0

        if strikes(faults.error_every):
            status = faults.statuses[bucket.failed % len(faults.statuses)]
            bucket.failed += 1
            answer = refusal(status, "A fault that the test asked for.")
        elif strikes(faults.cut_every) or strikes(faults.stall_every):
            bucket.failed += 1
            half = answer.body[: len(answer.body) // 2]
            if answer.name is not None:
                bucket.sent[answer.name] += len(half)
            connection.transport.write(connection.head(answer) + half)
            if strikes(faults.cut_every):
                connection.transport.close()
            return
        if answer.name is not None:
            bucket.reads[answer.name] += 1
            bucket.sent[answer.name] += len(answer.body)
        super().respond(connection, answer)

    def _land(self):
        self._in_flight -= 1


@contextmanager
def served_bucket(folder, *, name="bucket", latency_ms=0, stream_mb_s=0, page=PAGE, faults=None):
    """A read-only bucket of what `folder` holds at each moment, served by a thread."""
    emulator = _Faulty(FolderApi(str(folder), name, page), latency_ms, stream_mb_s)
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(emulator.listen())
    endpoint = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    emulator.bucket = ServedBucket(name, endpoint, faults or Faults())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield emulator.bucket
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        server.close()
        for transport in emulator.transports:
            transport.abort()
        loop.run_until_complete(asyncio.sleep(0))
        loop.close()


@contextmanager
def writable_bucket(name="bucket"):
    """An empty bucket in memory, on gcp-storage-emulator. Fill it through `.store()`."""
    from gcp_storage_emulator.server import create_server

    with create_server("127.0.0.1", 0, in_memory=True, default_bucket=name) as server:
        httpd = server._api._httpd
        httpd.socket.listen(1024)  # its own queue of 5 makes parallel clients wait for seconds
        yield Bucket(name, f"http://127.0.0.1:{httpd.server_address[1]}")
