"""Reading ahead of a known order, so that latency is spent while earlier batches are in use."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from queue import SimpleQueue

from expkit.storage.objects import Entry, Span
from expkit.storage.retries import abandoned
from expkit.storage.store import Store

MEMORY = 256 << 20  # no further group is started once the waiting ones hold this much
SPAN_COST = 400  # bytes of bookkeeping, which outweigh a tiny sample
GAP = 8 << 10  # unwanted bytes that a request may cross: a sample's tar headers and label
MERGED = 4 << 20  # merging makes no request larger than this
FIRST_DEPTH, MOST_DEPTH = 4, 256
FEWEST_THREADS, MOST_THREADS = 16, 256


@dataclass(eq=False)
class _Group:
    """The bytes of one group, as they arrive."""

    chunks: list[bytes]
    cost: int
    waiting: int = 0  # spans
    error: BaseException | None = None
    ready: threading.Event = field(default_factory=threading.Event)


@dataclass(eq=False)
class _Request:
    entry: Entry
    start: int
    stop: int
    turn: int  # of the first span that needs it
    ranges: list[tuple[int, int]] = field(default_factory=list)
    slots: list[tuple[_Group, int]] = field(default_factory=list)


def read_ahead(
    store: Store, groups: Iterable[Sequence[Span]], depth: int | None
) -> Generator[list[bytes], None, None]:
    """Yields each group's bytes, in order. An error is raised when its group's turn comes.

    At most `depth` groups are taken ahead; None adapts, and 0 makes one request at a time.
    They hold at most MEMORY bytes and one group more.
    """
    window = _Window(store, iter(groups), depth)
    try:
        while (chunks := window.next()) is not None:
            yield chunks
    finally:
        window.fetchers.close()


class _Window:
    def __init__(self, store: Store, groups: Iterator[Sequence[Span]], depth: int | None) -> None:
        self.fetchers = _Fetchers(store)
        self._groups = groups
        self._adapts = depth is None
        self._depth = FIRST_DEPTH if depth is None else depth
        self._held: deque[_Group] = deque()
        self._cost = 0
        self._ended = self._started = False

    def next(self) -> list[bytes] | None:
        if not self._held:
            self._take(1)  # alone, so that it is asked for at once and in small requests
        if not self._held:
            return None
        group = self._held.popleft()
        self._cost -= group.cost
        # Refilled by halves: neighbours in different groups merge only if planned together.
        if len(self._held) <= self._depth // 2 and self._cost <= MEMORY // 2:
            self._take(self._depth - len(self._held))
        if not group.ready.is_set():
            self._wait(group)
        self._started = True
        if group.error:
            raise group.error
        return group.chunks

    def _wait(self, group: _Group) -> None:
        wall, cpu = time.monotonic(), time.process_time()
        group.ready.wait()
        # A wait that this process spent computing is not one that more requests would shorten.
        if self._started and time.process_time() - cpu < 0.6 * (time.monotonic() - wall):
            self.fetchers.widen()
            if self._adapts:
                self._depth = min(2 * self._depth, MOST_DEPTH)

    def _take(self, count: int) -> None:
        wave: list[tuple[_Group, Sequence[Span]]] = []
        while len(wave) < count and self._cost < MEMORY and not self._ended:
            try:
                spans = next(self._groups)
            except Exception as error:
                self._ended = True
                if not isinstance(error, StopIteration):
                    wave.append((_Group([], 0, error=error), []))
                break
            cost = sum(span.stop - span.start + SPAN_COST for span in spans)
            wave.append((_Group([b""] * len(spans), cost, waiting=len(spans)), spans))
            self._cost += cost
        for group, spans in wave:
            self._held.append(group)
            if not spans:
                group.ready.set()
        requests = _plan(wave)
        if self._depth == 0:
            for request in requests:
                self.fetchers.fetch(request)
            return
        self.fetchers.submit(requests)


def _plan(wave: Sequence[tuple[_Group, Sequence[Span]]]) -> list[_Request]:
    """Requests for a wave's spans, neighbours merged, in the order that they are needed."""
    by_entry = defaultdict(list)
    slots: list[tuple[_Group, int]] = []
    for group, spans in wave:
        for slot, (entry, start, stop) in enumerate(spans):
            by_entry[entry].append((start, stop, len(slots)))
            slots.append((group, slot))
    requests = []
    for entry, wanted in by_entry.items():
        request = None
        for start, stop, turn in sorted(wanted):
            if (
                not request
                or start > request.stop + GAP
                or stop > max(request.start + MERGED, request.stop)
            ):
                request = _Request(entry, start, stop, turn)
                requests.append(request)
            request.stop, request.turn = max(request.stop, stop), min(request.turn, turn)
            request.ranges.append((start, stop))
            request.slots.append(slots[turn])
    return sorted(requests, key=lambda request: request.turn)


class _Fetchers:
    """Daemon threads, since an executor's would hold up the exit until a stalled read ends."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._queue: SimpleQueue[_Request | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._threads = self._width = 0
        self._closed = threading.Event()

    def submit(self, requests: Sequence[_Request]) -> None:
        if requests and not self._width:  # wide enough to get one group in one round trip
            wide = len(requests) if self._store.remote else 0
            self._width = min(max(wide, FEWEST_THREADS), MOST_THREADS)
        for request in requests:
            self._queue.put(request)
        self._grow()

    def widen(self) -> None:
        if not self._queue.empty():
            self._width = min(2 * self._width, MOST_THREADS)
            self._grow()

    def _grow(self) -> None:
        while self._threads < self._width and not self._queue.empty():
            threading.Thread(target=self._work, name="read-ahead", daemon=True).start()
            self._threads += 1

    def close(self) -> None:
        self._closed.set()
        for _ in range(self._threads):
            self._queue.put(None)

    def _work(self) -> None:
        abandoned.set(self._closed)
        while (request := self._queue.get()) and not self._closed.is_set():
            self.fetch(request)
            del request  # an idle thread must not keep a used group's bytes alive

    def fetch(self, request: _Request) -> None:
        try:
            chunks = self._store.read_ranges(request.entry, request.ranges)
        except Exception as error:
            for group, _ in request.slots:
                group.error = error
                group.ready.set()
            return
        with self._lock:
            for (group, slot), chunk in zip(request.slots, chunks, strict=True):
                group.chunks[slot] = chunk
                group.waiting -= 1
                if not group.waiting:
                    group.ready.set()
