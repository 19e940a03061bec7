"""A loader's tickets in order, each with the bytes that had to be fetched for it.

Remote bytes come from a process of their own, the fetcher, which reads ahead. In the training
process its threads would fight the model for the interpreter.
"""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import IterableDataset

from expkit.data.batches import Split
from expkit.data.forking import checked, in_processes
from expkit.data.order import Ticket
from expkit.data.trays import Slip, Trays, receive
from expkit.errors import ExpkitError
from expkit.storage.readahead import read_ahead

_NOTHING = np.empty(0, np.uint8)

Tickets = Callable[[], Iterable[Ticket]]


class Parcel(NamedTuple):
    ticket: Ticket
    places: dict[int, tuple[int, int]]  # where each fetched sample lies in `data`
    data: np.ndarray | Slip

    def opened(self) -> dict[int, memoryview]:
        data = receive(self.data).data
        return {i: data[start:stop] for i, (start, stop) in self.places.items()}


@dataclass
class Supply:
    split: Split
    tickets: Tickets
    length: int  # batches in one pass
    readahead: int | None  # None tunes itself
    waited: float = 0.0  # seconds so far

    def __post_init__(self) -> None:
        self._parcels: Iterator[Parcel] | None = None

    def start(self) -> Iterator[Parcel]:
        """Starts the fetcher, if there is need of one and it isn't running yet."""
        if self._parcels is None:
            index = self.split.index
            if (
                self.split.store.remote
                and not index.local
                and (self.readahead != 0 or index.packed)
            ):
                self._fetcher = _Fetcher(self.split, self.tickets, self.readahead)
                self._parcels = self._timed(in_processes(self._fetcher, workers=1))
            else:
                self._parcels = (Parcel(ticket, {}, _NOTHING) for ticket in self.tickets())
        return self._parcels

    def _timed(self, parcels: Iterator[Any]) -> Iterator[Parcel]:
        began = time.perf_counter()
        for parcel in parcels:
            self.waited += time.perf_counter() - began
            yield checked(parcel)
            began = time.perf_counter()


class _Fetcher(IterableDataset[Any]):
    def __init__(self, split: Split, tickets: Tickets, depth: int | None) -> None:
        self.split, self.tickets, self.depth, self.trays = split, tickets, depth, Trays()

    def __iter__(self) -> Iterator[Parcel | ExpkitError]:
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
                yield Parcel(ticket, places, self.trays.send(_NOTHING, *parts))
        except ExpkitError as error:
            yield error
