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
from expkit.errors import ExpkitError
from expkit.storage.readahead import read_ahead

PREFETCH = 2  # batches that each process has in hand
_LEAST_SHARED_BYTES = 1 << 18  # a pipe is quicker than shared memory below this

Tickets = Callable[[], Iterable[Ticket]]


@dataclass(frozen=True)
class Plumbing:
    workers: int = 0
    readahead: int | None = None  # None tunes itself
    pin_memory: bool = False
    shared_bytes: int = 0  # how much of /dev/shm this loader may fill

    def hand_over(self, array: np.ndarray) -> np.ndarray | torch.Tensor:
        """A tensor travels between processes through /dev/shm, and an array through a pipe."""
        fits = array.nbytes * (PREFETCH + 2) * (self.workers + 1) <= self.shared_bytes
        return torch.from_numpy(array) if fits and array.nbytes >= _LEAST_SHARED_BYTES else array


class _Parcel(NamedTuple):
    ticket: Ticket
    places: dict[int, tuple[int, int]]  # where each fetched sample lies in `data`
    data: np.ndarray | torch.Tensor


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
        self._fetch_wait = 0.0

    def start(self) -> Iterator[Any]:
        """Starts the processes, if the first batch hasn't been asked for yet."""
        if self._stream is None:
            maker = _Maker(BatchMaker(self._split, self._seed), self._plumbing)
            pin = self._plumbing.pin_memory
            self._stream = _processes(maker, self._plumbing.workers, pin, self._parcels())
        return self._stream

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Batch]:
        return (self.next() for _ in range(self._length))

    def next(self) -> Batch:
        began, self._fetch_wait = time.perf_counter(), 0.0
        batch = _checked(next(self.start())).map(torch.as_tensor)
        waited = time.perf_counter() - began - self._fetch_wait
        reading = batch.read_seconds / (batch.read_seconds + batch.decode_seconds)
        self.storage_wait += self._fetch_wait + waited * reading
        self.decoding_wait += waited * (1 - reading)
        return batch

    def _parcels(self) -> Iterator[_Parcel]:
        index, readahead = self._split.index, self._plumbing.readahead
        if self._split.store.remote and not index.local and (readahead != 0 or index.packed):
            fetcher = _Fetcher(self._split, self._tickets, self._plumbing)
            return self._timed(_processes(fetcher, workers=1))
        return (_Parcel(ticket, {}, np.empty(0, np.uint8)) for ticket in self._tickets())

    def _timed(self, parcels: Iterator[Any]) -> Iterator[_Parcel]:
        began = time.perf_counter()
        for parcel in parcels:
            self._fetch_wait += time.perf_counter() - began
            yield _checked(parcel)
            began = time.perf_counter()


class _Fetcher(IterableDataset[Any]):
    def __init__(self, split: Split, tickets: Tickets, plumbing: Plumbing) -> None:
        self.split, self.tickets, self.plumbing = split, tickets, plumbing

    def __iter__(self) -> Iterator[_Parcel | ExpkitError]:
        split = self.split
        wanted = ((ticket, split.undecoded(ticket.fetch).tolist()) for ticket in self.tickets())
        ahead, due = itertools.tee(wanted)
        spans = ([split.index.span(i) for i in ids] for _, ids in ahead)
        depth = self.plumbing.readahead  # with none, a batch's blocks are still asked for together
        held: dict[int, bytes] = {}
        try:
            arrivals = read_ahead(split.store, spans, 1 if depth == 0 else depth)
            for chunks, (ticket, ids) in zip(arrivals, due, strict=True):
                held.update(zip(ids, chunks, strict=True))
                used = {i: held.pop(i) for i in ticket.ids.tolist() if i in held}
                bounds = itertools.pairwise([0, *itertools.accumulate(map(len, used.values()))])
                data = np.frombuffer(bytearray().join(used.values()), np.uint8)
                places = dict(zip(used, bounds, strict=True))
                yield _Parcel(ticket, places, self.plumbing.hand_over(data))
        except ExpkitError as error:
            yield error


class _Maker(Dataset[Any]):
    def __init__(self, make: BatchMaker, plumbing: Plumbing) -> None:
        self.make, self.plumbing = make, plumbing

    def __getitem__(self, parcel: _Parcel) -> Batch | ExpkitError:
        data = np.asarray(parcel.data).data
        fetched = {i: data[start:stop] for i, (start, stop) in parcel.places.items()}
        try:
            batch = self.make(parcel.ticket, fetched)
        except ExpkitError as error:
            return error
        return batch.map(self.plumbing.hand_over) if get_worker_info() else batch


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
