"""From a ticket to a batch of tensors."""

import itertools
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, cast, runtime_checkable

import numpy as np
import torch
from lightning_utilities import apply_to_collection

from expkit import seeds
from expkit.data.decoded_cache import DecodedCache
from expkit.data.index import Index
from expkit.data.order import MASKED, Ticket
from expkit.data.seeding import reseed_from
from expkit.data.token_blocks import WrongSum
from expkit.data.trays import receive
from expkit.errors import BadSample, InputError
from expkit.storage.store import Store

Generators = Callable[[int], np.random.Generator]


class View(Protocol):
    """What a task makes of its samples."""

    def decode(self, data: bytes | memoryview) -> np.ndarray:
        """The part that depends on the bytes alone, and may be cached. Raises BadSample."""

    def collate(self, items: Sequence[np.ndarray | None], rng: Generators) -> dict[str, np.ndarray]:
        """A batch. Item i is random only through `rng(i)`, and None is an empty slot."""


@runtime_checkable
class Cropping(View, Protocol):
    """A view that may keep only a random part of each sample, and can save on decoding the rest."""

    @property
    def crops_at_random(self) -> bool: ...

    def finish(self, sample: np.ndarray | bytes | memoryview, rng: np.random.Generator) -> Any:
        """An item for this one use, the same from the bytes as from what `decode` made of them."""


@runtime_checkable
class Source(Protocol):
    """In place of a view, for samples that users' code reads."""

    def open(self, key: str) -> Callable[[], Any]:
        """What makes the sample. It may draw from the global generators, or raise BadSample."""

    def join(self, key: str, items: list[Any]) -> Any:
        """A batch of samples like `key`."""


@dataclass
class Batch:
    """The view's tensors by name, with `labels`, and `weights` that are 0 in empty slots."""

    tensors: dict[str, Any]
    ticket: Ticket
    samples: int  # slots that are not empty
    bad: dict[str, str] = field(default_factory=dict)  # the cause, by sample
    read_seconds: float = 0.0
    decode_seconds: float = 0.0
    own: Any = None  # from a Source: the slots that are not empty, or else one stand-in
    # The view's own, if it leaves work for the device: from `tensors` to finished ones.
    on_device: Callable[[dict[str, Any], torch.device], dict[str, Any]] | None = None

    def __getitem__(self, name: str) -> torch.Tensor:
        return self.tensors[name]

    def map(self, change: Callable[[Any], Any]) -> "Batch":
        return replace(self, tensors={name: change(it) for name, it in self.tensors.items()})

    def received(self) -> "Batch":
        """With tensors in place of the arrays that a worker sent."""
        return self.map(lambda sent: torch.as_tensor(receive(sent)))

    def pin_memory(self) -> "Batch":
        pinned = self.received().map(torch.Tensor.pin_memory)
        pinned.own = apply_to_collection(self.own, torch.Tensor, torch.Tensor.pin_memory)
        return pinned


@dataclass
class Split:
    """One split's samples, and how to get at them."""

    index: Index
    store: Store
    cache: DecodedCache | None = None
    cache_offset: int = 0  # the splits share one cache

    def undecoded(self, ids: np.ndarray) -> np.ndarray:
        return ids if self.cache is None else ids[~self.cache.has(ids + self.cache_offset)]

    def stacked(self, ids: np.ndarray) -> np.ndarray | None:
        if self.cache is None or MASKED in ids:
            return None
        return self.cache.stack(ids + self.cache_offset)


class BatchMaker:
    def __init__(self, split: Split, view: View | Source, seed: int) -> None:
        self._split, self._view, self._seed = split, view, seed
        self._generators: list[np.random.Generator] = []
        self._sourced = isinstance(view, Source)
        self._crops = isinstance(view, Cropping) and view.crops_at_random

    def __call__(self, ticket: Ticket, fetched: dict[int, memoryview]) -> Batch:
        """Samples that are neither decoded nor in `fetched` are read here."""
        split, began = self._split, time.perf_counter()
        view: Any = self._view
        batch = Batch({}, ticket, 0, on_device=getattr(view, "on_device", None))
        items: Any
        if self._sourced:
            items = self._fill_from(view, batch)
        else:
            rng = self._randomness(ticket)
            if (items := split.stacked(ticket.ids)) is None:
                ids = enumerate(ticket.ids.tolist())
                items = [self._item(i, fetched, batch, slot, rng) for slot, i in ids]
            batch.tensors = view.collate(items, rng)
        present = np.ones(len(items), bool)
        if isinstance(items, list):
            present[[slot for slot, item in enumerate(items) if item is None]] = False
        batch.samples = int(present.sum())
        batch.tensors["labels"] = np.where(present, split.index.labels[ticket.ids], 0).astype(int)
        batch.tensors["weights"] = present.astype(np.float32)
        batch.decode_seconds = time.perf_counter() - began - batch.read_seconds
        return batch

    def _fill_from(self, source: Source, batch: Batch) -> list[Any]:
        keys, rng = self._split.index.keys, self._randomness(batch.ticket)

        def item(slot: int, i: int, bad: dict[str, str]) -> Any:
            make = source.open(keys[i])
            reseed_from(rng(slot))
            try:
                return make()
            except BadSample as error:
                bad[keys[i]] = str(error)
                return None

        ids = enumerate(batch.ticket.ids.tolist())
        items = [None if i == MASKED else item(slot, i, batch.bad) for slot, i in ids]
        present = [it for it in items if it is not None]
        if not present:  # every rank must run the model
            others = (it for i in range(len(keys)) if (it := item(0, i, {})) is not None)
            if not (present := list(itertools.islice(others, 1))):
                raise InputError(f"Every sample is damaged, such as {keys[0]}.")
        batch.own = source.join(keys[0], present)
        return items

    def _item(
        self, i: int, fetched: dict[int, memoryview], batch: Batch, slot: int, rng: Generators
    ) -> Any:
        split = self._split
        if i == MASKED:
            return None
        if split.cache and (item := split.cache.get(i + split.cache_offset)) is not None:
            return item
        data: bytes | memoryview | None = fetched.get(i)
        if data is None:
            began = time.perf_counter()
            data = split.store.read(*split.index.span(i))
            batch.read_seconds += time.perf_counter() - began
        try:
            return self._finished(i, data, rng(slot)) if self._crops else self._decoded(i, data)
        except BadSample as error:
            batch.bad[split.index.describe(i)] = str(error)
            return None
        except WrongSum as error:
            raise error.at(split.store.url_of(split.index.span(i).entry.name)) from None

    def _decoded(self, i: int, data: bytes | memoryview) -> np.ndarray:
        split = self._split
        if split.index.windows is not None:
            data = split.index.windows.tokens_of(i, data)
        item = cast(View, self._view).decode(data)
        if split.cache:
            split.cache.put(i + split.cache_offset, item)
        return item

    def _finished(self, i: int, data: bytes | memoryview, rng: np.random.Generator) -> Any:
        """At once, so that a batch never holds all of its pictures at their full size."""
        sample: np.ndarray | bytes | memoryview = data
        if self._split.cache and self._split.cache.growing:
            with suppress(BadSample):  # the crop may miss the damage, as it would with no cache
                sample = self._decoded(i, data)
        return cast(Cropping, self._view).finish(sample, rng)

    def _randomness(self, ticket: Ticket) -> Generators:
        halves: list[list[int]] = []  # left empty by a view that draws nothing
        while len(self._generators) < len(ticket.ids):
            self._generators.append(np.random.Generator(np.random.PCG64(0)))

        def rng(i: int) -> np.random.Generator:
            if not halves:
                keys = (seeds.derive(self._seed, "augment", ticket.epoch, half) for half in (0, 1))
                halves.extend(seeds.scramble(ticket.ids, key).tolist() for key in keys)
            high, low = halves
            # Setting a state is ten times quicker than seeding a new generator.
            self._generators[i].bit_generator.state = {
                "bit_generator": "PCG64",
                "state": {"state": high[i] << 64 | low[i], "inc": low[i] << 64 | high[i] | 1},
                "has_uint32": 0,
                "uinteger": 0,
            }
            return self._generators[i]

        return rng
