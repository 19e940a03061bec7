"""Batches in order, from worker processes that last as long as the run.

Remote bytes come from one more process, the fetcher, which reads ahead. In the training process its
threads would fight the model for the interpreter.
"""

import itertools
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

from expkit.data.batches import Batch, BatchMaker, Split
from expkit.data.order import Ticket
from expkit.data.trays import Slip, Trays, receive
from expkit.errors import ExpkitError
from expkit.storage.readahead import read_ahead

PREFETCH = 2  # batches that each process has in hand
_NOTHING = np.empty(0, np.uint8)

Tickets = Callable[[], Iterable[Ticket]]


@dataclass(frozen=True)
class Plumbing:
    workers: int = 0
    readahead: int | None = None  # None tunes itself
    pin_memory: bool = False


class _Parcel(NamedTuple):
    ticket: Ticket
    places: dict[int, tuple[int, int]]  # where each fetched sample lies in `data`
    data: np.ndarray | Slip


class Loader:
    """Each pass takes up to `length` batches from one stream, so no pass starts cold."""

    def __init__(
        self, split: Split, tickets: Tickets, length: int, seed: int, plumbing: Plumbing
    ) -> None:
        self.index = split.index
        self.storage_wait = self.decoding_wait = 0.0  # seconds so far
        self._split, self._tickets, self._length = split, tickets, length
        self._seed, self._plumbing = seed, plumbing
        self._stream: Iterator[Any] | None = None
        self._trays: list[Trays] = []
        self._fetch_wait = 0.0

    def start(self) -> Iterator[Any]:
        """Starts the processes, if the first batch hasn't been asked for yet."""
        if self._stream is None:
            workers, pin = self._plumbing.workers, self._plumbing.pin_memory
            self._trays = [Trays() for _ in range(workers + 1)]  # the last is the fetcher's
            maker = _Maker(BatchMaker(self._split, self._seed), self._trays)
            if workers or pin:
                self._stream = _processes(maker, workers, pin, self._parcels())
            else:
                self._stream = map(maker.__getitem__, self._parcels())
        return self._stream

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Batch]:
        return (self.next() for _ in range(self._length))

    def next(self) -> Batch:
        began, self._fetch_wait = time.perf_counter(), 0.0
        batch = _checked(next(self.start())).received()
        waited = time.perf_counter() - began - self._fetch_wait
        reading = batch.read_seconds / (batch.read_seconds + batch.decode_seconds)
        self.storage_wait += self._fetch_wait + waited * reading
        self.decoding_wait += waited * (1 - reading)
        return batch

    def _parcels(self) -> Iterator[_Parcel]:
        index, readahead = self._split.index, self._plumbing.readahead
        if self._split.store.remote and not index.local and (readahead != 0 or index.packed):
            fetcher = _Fetcher(self._split, self._tickets, readahead, self._trays[-1])
            return self._timed(_processes(fetcher, workers=1))
        return (_Parcel(ticket, {}, _NOTHING) for ticket in self._tickets())

    def _timed(self, parcels: Iterator[Any]) -> Iterator[_Parcel]:
        began = time.perf_counter()
        for parcel in parcels:
            self._fetch_wait += time.perf_counter() - began
            yield _checked(parcel)
            began = time.perf_counter()


class _Fetcher(IterableDataset[Any]):
    def __init__(self, split: Split, tickets: Tickets, depth: int | None, trays: Trays) -> None:
        self.split, self.tickets, self.depth, self.trays = split, tickets, depth, trays

    def __iter__(self) -> Iterator[_Parcel | ExpkitError]:
        split = self.split
        wanted = ((ticket, split.undecoded(ticket.fetch).tolist()) for ticket in self.tickets())
        ahead, due = itertools.tee(wanted)
        spans = ([split.index.span(i) for i in ids] for _, ids in ahead)
        depth = self.depth  # with none, a batch's blocks are still asked for together
        held: dict[int, bytes] = {}
        try:
            arrivals = read_ahead(split.store, spans, 1 if depth == 0 else depth)
            for chunks, (ticket, ids) in zip(arrivals, due, strict=True):
                held.update(zip(ids, chunks, strict=True))
                used = {i: held.pop(i) for i in ticket.ids.tolist() if i in held}
                bounds = itertools.pairwise([0, *itertools.accumulate(map(len, used.values()))])
                places = dict(zip(used, bounds, strict=True))
                parts = (np.frombuffer(chunk, np.uint8) for chunk in used.values())
                yield _Parcel(ticket, places, self.trays.send(_NOTHING, *parts))
        except ExpkitError as error:
            yield error


class _Maker(Dataset[Any]):
    def __init__(self, make: BatchMaker, trays: list[Trays]) -> None:
        self.make, self.trays = make, trays

    def __getitem__(self, parcel: _Parcel) -> Batch | ExpkitError:
        data = receive(parcel.data).data
        fetched = {i: data[start:stop] for i, (start, stop) in parcel.places.items()}
        try:
            batch = self.make(parcel.ticket, fetched)
        except ExpkitError as error:
            return error
        worker = get_worker_info()
        return batch.map(self.trays[worker.id].send) if worker else batch


def _processes(
    source: Dataset[Any], workers: int, pin: bool = False, sampler: Iterable[Any] | None = None
) -> Iterator[Any]:
    loader = DataLoader(
        source,
        batch_size=None,
        sampler=sampler,
        num_workers=workers,
        collate_fn=lambda item: item,
        pin_memory=pin,
        worker_init_fn=_leave_signals_to_the_rank,
        multiprocessing_context="fork" if workers else None,
        prefetch_factor=PREFETCH if workers else None,
        generator=torch.Generator(),  # or starting it would draw from the model's randomness
    )
    return iter(loader)


def _leave_signals_to_the_rank(worker: int) -> None:
    """A machine that shuts down signals every process, and the rank needs batches to save."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _checked(item: Any) -> Any:
    """Errors travel as values, because DataLoader would put a traceback into their message."""
    if isinstance(item, ExpkitError):
        raise item
    return item
