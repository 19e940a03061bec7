"""Builds a rank's loaders from its assignment."""

import itertools
from collections.abc import Iterable
from functools import cached_property

from expkit.config.fields import AUTO
from expkit.data import decoded_cache
from expkit.data.batches import BatchMaker, Split
from expkit.data.decoded_cache import DecodedCache
from expkit.data.index import Index
from expkit.data.loader import Loader
from expkit.data.order import Ticket, TrainOrder, evaluation_tickets, micro_batch_slots
from expkit.data.pictures.on_device import DeviceView
from expkit.data.pictures.views import TrainView
from expkit.data.supply import Supply, Tickets
from expkit.errors import InputError
from expkit.runs.assignment import Assignment
from expkit.runs.timeline import Timeline, portion
from expkit.storage.readahead import MOST_DEPTH
from expkit.tasks.base import Task
from expkit.training.team import Team


class Feeding:
    def __init__(self, assignment: Assignment, team: Team) -> None:
        self.config, self.team, self._assignment = assignment.config, team, assignment
        self.indexes = {name: Index.open(path) for name, path in assignment.indexes.items()}
        readahead = self.config.data.readahead
        self._readahead = None if readahead == AUTO else int(readahead)

    def train_supply(self, timeline: Timeline, first_step: int) -> Supply:
        config, team = self.config, self.team
        micro_batches = config.trainer.accumulate_grad_batches
        order = TrainOrder(self.indexes["train"], config.seed, config.data.batch_size)
        shares = micro_batch_slots(order.batch_size, team.rank, team.world, micro_batches)
        steps = range(first_step, timeline.total_steps)
        reshuffle = not config.trainer.overfit_batches
        return self._supply(
            "train",
            lambda: order.tickets(steps, timeline.steps_per_epoch, shares, reshuffle),
            timeline.steps_per_epoch * micro_batches,
            reused=config.data.caches_training(timeline.epochs),
        )

    def evaluation_supply(
        self, name: str, passes: int = 1, limit: int | float = 1.0, lead: int = 0
    ) -> Supply:
        """`passes` over the split, or `limit` of it, after `lead` batches for a sanity check."""
        size, team = int(self.config.data.eval_batch_size), self.team
        samples = len(self.indexes[name])
        # In global batches, so that the number of processes doesn't change what is scored.
        count = portion(limit, samples) * (self.config.data.batch_size if type(limit) is int else 1)
        tickets = evaluation_tickets(samples, size, team.rank, team.world, min(count, samples))

        def stream() -> Iterable[Ticket]:
            return itertools.chain(tickets[:lead], *itertools.repeat(tickets, passes))

        return self._supply(name, stream, len(tickets), reused=passes > 1)

    def loader(self, supply: Supply, task: Task, training: bool = False) -> Loader:
        data, view = self.config.data, task.view(training)
        if training and data.decode == "device":
            if type(view) is not TrainView:
                raise InputError("data.decode=device is for tasks with one view of each picture.")
            view = DeviceView(view.size, view.augment)
        make = BatchMaker(supply.split, view, self.config.seed)
        return Loader(supply, make, int(data.workers), pin_memory=self.team.device.type == "cuda")

    def settle_input(self) -> None:
        """Once the loaders are built: replaces each `auto` of theirs, for the record."""
        data, store = self.config.data, self._assignment.store
        self.config.storage.cache_gb = round(store.cache_gb, 3)
        if data.decoded_cache_gb == AUTO:  # nothing is read twice
            data.decoded_cache_gb = 0
        if data.readahead == AUTO:  # its limit, below which it follows the latency
            data.readahead = MOST_DEPTH if store.remote else 0

    def _supply(self, name: str, tickets: Tickets, length: int, reused: bool) -> Supply:
        before = itertools.takewhile(lambda other: other != name, self.indexes)
        decodes = not self.indexes[name].assets  # tokens are used as they are stored
        split = Split(
            self.indexes[name],
            self._assignment.store,
            self._cache if reused and decodes else None,
            sum(len(self.indexes[other]) for other in before),
        )
        return Supply(split, tickets, length, self._readahead)

    @cached_property
    def _cache(self) -> DecodedCache | None:
        data = self.config.data
        if data.decoded_cache_gb == AUTO:
            data.decoded_cache_gb = round(decoded_cache.auto_capacity() / 1e9, 1)
        capacity = int(float(data.decoded_cache_gb) * 1e9)
        samples = sum(map(len, self.indexes.values()))
        return DecodedCache(self._assignment.decoded_cache, samples, capacity) if capacity else None
