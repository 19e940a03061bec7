"""Which samples each step sees: a pure function of the seed, the epoch and the index.

An epoch is a table with a lane for each slot of the global batch and a column for each step. Ranks
own contiguous slots, so how a run is spread never changes a step's samples.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from expkit import seeds
from expkit.data.index import Index

MASKED = -1
MOST_BLOCK_BYTES = 1_000_000
BLOCKS_PER_LANE = 16  # with fewer, one step's batch would look like the last one's
FEISTEL_ROUNDS = 6


class Ticket(NamedTuple):
    """One process's batch, before anything is read."""

    ids: np.ndarray  # places in the index, or MASKED
    fetch: np.ndarray  # the samples to bring in now: these, or the blocks that begin here
    epoch: int = 0
    step: int = 0
    first_slot: int = 0


class Lanes(NamedTuple):
    ids: np.ndarray  # (slots, steps)
    block_ends: np.ndarray | None  # likewise: the step at which the lane moves to its next block


@dataclass
class TrainOrder:
    index: Index
    seed: int
    batch_size: int

    def lanes(self, epoch: int) -> Lanes:
        slots, steps = self.batch_size, len(self.index) // self.batch_size
        key = seeds.derive(self.seed, "order", epoch)
        if not self.index.packed:
            ids = seeds.permutation(len(self.index), key)[: slots * steps]
            return Lanes(ids.reshape(steps, slots).T, None)
        shuffled = seeds.permutation(len(self.block_bounds) - 1, key)
        sizes = np.diff(self.block_bounds)[shuffled]
        ends = np.cumsum(sizes)
        places = np.arange(slots * steps)
        ids = np.repeat(self.block_bounds[1:][shuffled] - ends, sizes)[: len(places)] + places
        # A block that two lanes share is cut in two before it is shuffled, so both stay contiguous.
        lane_starts = places // steps * steps
        ends = np.minimum(np.repeat(ends, sizes)[: len(places)], lane_starts + steps)
        within = seeds.scramble(ids, seeds.derive(self.seed, "block", epoch)) >> np.uint64(32)
        ids = ids[np.argsort(ends.astype(np.uint64) << np.uint64(32) | within, kind="stable")]
        return Lanes(ids.reshape(slots, steps), (ends - lane_starts).reshape(slots, steps))

    @cached_property
    def block_bounds(self) -> np.ndarray:
        """Where each run of neighbouring samples begins, and the last one ends."""
        index = self.index
        new_shard = np.diff(index.object_ids) != 0
        stored = np.where(new_shard, index.lengths[:-1], np.diff(index.offsets))  # with tar headers
        even = int(stored.sum()) // (self.batch_size * BLOCKS_PER_LANE)
        overhang = min(int(index.lengths.max()), MOST_BLOCK_BYTES // 2)
        cells = index.offsets // max(1, min(even, MOST_BLOCK_BYTES - overhang))
        begins = np.flatnonzero((np.diff(cells) != 0) | new_shard) + 1
        return np.concatenate([[0], begins, [len(index)]])

    def tickets(
        self, steps: range, steps_per_epoch: int, shares: list[range], reshuffle: bool = True
    ) -> Iterator[Ticket]:
        """For each step, a ticket for each of `shares`: the slots of this rank's micro-batches."""
        for step in steps:
            epoch, column = divmod(step, steps_per_epoch)
            epoch *= reshuffle
            if self.index.windows is not None:
                yield from (self._windows(epoch, step, column, share) for share in shares)
                continue
            if beginning := column == 0 or step == steps.start:
                lanes = self.lanes(epoch)
                last = min(steps_per_epoch, column + steps.stop - step)
            for share in shares:
                ids = fetch = lanes.ids[share.start : share.stop, column].copy()
                if lanes.block_ends is not None:
                    ends = lanes.block_ends[share.start : share.stop]
                    moving = np.flatnonzero(beginning | (ends[:, column - 1] == column))
                    blocks = [
                        np.sort(lanes.ids[share[i], column : min(ends[i, column], last)])
                        for i in moving
                    ]
                    fetch = np.concatenate([ids[:0], *blocks])
                yield Ticket(ids, fetch, epoch, step, share.start)

    def _windows(self, epoch: int, step: int, column: int, share: range) -> Ticket:
        """A corpus has too many windows to lay out an epoch, so each step works out its own."""
        places = column * self.batch_size + np.arange(share.start, share.stop)
        ids = shuffled_at(places, len(self.index), seeds.derive(self.seed, "order", epoch))
        return Ticket(ids, ids, epoch, step, share.start)


def shuffled_at(places: np.ndarray, count: int, key: int) -> np.ndarray:
    """What stands at `places` in a shuffle of range(count), without making the shuffle.

    A Feistel network permutes the numbers of so many bits; one that lands too high goes again.
    """
    bits = np.uint64(max(4, ((count - 1).bit_length() + 1) // 2))
    mask = (np.uint64(1) << bits) - np.uint64(1)
    keys = seeds.scramble(np.arange(FEISTEL_ROUNDS), key).tolist()
    ids, astray = places.astype(np.uint64), np.ones(len(places), bool)
    while astray.any():
        left, right = ids[astray] >> bits, ids[astray] & mask
        for round_key in keys:
            left, right = right, left ^ (seeds.scramble(right, round_key) & mask)
        ids[astray] = left << bits | right
        astray = ids >= count
    return ids.astype(np.int64)


def micro_batch_slots(batch_size: int, rank: int, world: int, micro_batches: int) -> list[range]:
    size = batch_size // world // micro_batches
    first = rank * size * micro_batches
    return [range(first + i * size, first + (i + 1) * size) for i in range(micro_batches)]


def evaluation_tickets(
    samples: int, batch_size: int, rank: int, world: int, count: int | None = None
) -> list[Ticket]:
    """Each sample once over all ranks, in contiguous shares. All ranks get as many batches.

    Fewer than all, `count`, are spread evenly, since a split is often sorted by class.
    """
    count = count or samples
    share = -(-count // world)
    places = np.arange(rank * share, (rank + 1) * share)
    ids = np.where(places < count, places * samples // count, MASKED)
    batches = [ids[start : start + batch_size] for start in range(0, share, batch_size)]
    return [Ticket(batch, batch[batch != MASKED]) for batch in batches]
