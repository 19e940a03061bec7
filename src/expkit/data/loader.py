"""Batches in order, from worker processes that last as long as the run."""

import time
from collections.abc import Iterator
from typing import Any

from torch.utils.data import Dataset, get_worker_info

from expkit.data.batches import Batch, BatchMaker
from expkit.data.forking import checked, in_processes
from expkit.data.supply import Parcel, Supply
from expkit.data.trays import Trays
from expkit.errors import ExpkitError


class Loader:
    """Each pass takes its batches from one stream, so no pass starts cold."""

    def __init__(self, supply: Supply, make: BatchMaker, workers: int, pin_memory: bool) -> None:
        self.index = supply.split.index
        self.storage_wait = self.decoding_wait = 0.0  # seconds so far
        self._supply, self._workers, self._pin = supply, workers, pin_memory
        self._maker = _Maker(make, workers)
        self._stream: Iterator[Any] | None = None

    def start(self) -> Iterator[Any]:
        """Starts the processes, if the first batch hasn't been asked for yet."""
        if self._stream is None:
            parcels = self._supply.start()
            if self._workers or self._pin:
                self._stream = in_processes(self._maker, self._workers, self._pin, parcels)
            else:
                self._stream = map(self._maker.__getitem__, parcels)
        return self._stream

    def __len__(self) -> int:
        return self._supply.length

    def __iter__(self) -> Iterator[Batch]:
        return (self.next() for _ in range(len(self)))

    def next(self) -> Batch:
        began, self._supply.waited = time.perf_counter(), 0.0
        batch = checked(next(self.start())).received()
        waited = time.perf_counter() - began - self._supply.waited
        reading = batch.read_seconds / (batch.read_seconds + batch.decode_seconds)
        self.storage_wait += self._supply.waited + waited * reading
        self.decoding_wait += waited * (1 - reading)
        return batch


class _Maker(Dataset[Any]):
    def __init__(self, make: BatchMaker, workers: int) -> None:
        self.make, self.trays = make, [Trays() for _ in range(workers)]

    def __getitem__(self, parcel: Parcel) -> Batch | ExpkitError:
        try:
            batch = self.make(parcel.ticket, parcel.opened())
        except ExpkitError as error:
            return error
        worker = get_worker_info()
        return batch.map(self.trays[worker.id].send) if worker else batch
