import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from expkit import seeds
from expkit.data.index import Index
from expkit.data.order import MASKED, TrainOrder, evaluation_tickets, micro_batch_slots
from expkit.storage.objects import Entry, Listing
from expkit.strings import Strings

seeded = settings(derandomize=True, deadline=None, max_examples=150)


def index_of(shard_sizes, packed, sample_bytes=1000):
    count = sum(shard_sizes)
    return Index(
        Strings.of(map(str, range(count))),
        Listing.of(Entry(f"{i}.tar", 0, 0) for i in range(len(shard_sizes))),
        np.repeat(np.arange(len(shard_sizes)), shard_sizes),
        np.concatenate([np.arange(size) for size in shard_sizes]) * (sample_bytes + 512),
        np.full(count, sample_bytes),
        np.zeros(count, np.int32),
        [],
        packed,
    )


def dealt(order, steps, per_epoch, world=1, micro_batches=1):
    """Each rank's tickets."""
    slots = (micro_batch_slots(order.batch_size, r, world, micro_batches) for r in range(world))
    return [list(order.tickets(steps, per_epoch, shares)) for shares in slots]


def global_batches(ranks):
    batches = {}
    for ticket in (ticket for tickets in ranks for ticket in tickets):
        assert ticket.first_slot == len(batches.setdefault(ticket.step, []))
        batches[ticket.step] += ticket.ids.tolist()
    return batches


@seeded
@given(
    shard_sizes=st.lists(st.integers(1, 400), min_size=1, max_size=6),
    packed=st.booleans(),
    world=st.integers(1, 4),
    micro_batches=st.integers(1, 3),
    size=st.integers(1, 3),
    seed=st.integers(0, 2**40),
    resume=st.floats(0, 1),
)
def test_the_order_keeps_its_rules(shard_sizes, packed, world, micro_batches, size, seed, resume):
    batch = world * micro_batches * size
    index = index_of([*shard_sizes, batch], packed)
    order, per_epoch = TrainOrder(index, seed, batch), len(index) // batch
    whole = global_batches(dealt(order, range(2 * per_epoch), per_epoch))
    for epoch in (0, 1):
        used = [i for step in range(per_epoch) for i in whole[epoch * per_epoch + step]]
        assert len(used) == len(set(used)) == per_epoch * batch
        assert set(used) <= set(range(len(index)))

    steps = range(int(resume * (2 * per_epoch - 1)), 2 * per_epoch)
    ranks = dealt(order, steps, per_epoch, world, micro_batches)
    assert global_batches(ranks) == {step: whole[step] for step in steps}
    for tickets in ranks:  # a rank fetches what it uses, in time, and nothing else
        held = set()
        for ticket in tickets:
            assert held.isdisjoint(ticket.fetch.tolist())
            held.update(ticket.fetch.tolist())
            assert held >= set(ticket.ids.tolist())
            held -= set(ticket.ids.tolist())
        assert not held


@seeded
@given(samples=st.integers(1, 60), batch=st.integers(1, 9), world=st.integers(1, 8))
def test_evaluation_counts_each_sample_once_in_equally_many_batches(samples, batch, world):
    ranks = [evaluation_tickets(samples, batch, rank, world) for rank in range(world)]
    assert len({len(tickets) for tickets in ranks}) == 1
    ids = np.concatenate([ticket.ids for tickets in ranks for ticket in tickets])
    assert ids[ids != MASKED].tolist() == list(range(samples))


def test_epochs_and_seeds_differ_and_drop_other_tails():
    for packed in (False, True):
        index = index_of([500, 3, 497], packed)
        orders = [TrainOrder(index, seed, 48).lanes(epoch) for seed in (0, 1) for epoch in (0, 1)]
        assert len({frozenset(lanes.ids.flat) for lanes in orders}) == 4


def test_sorted_shards_mix_like_a_full_shuffle_in_large_reads():
    index = index_of([1000] * 200, packed=True, sample_bytes=100_000)
    order = TrainOrder(index, 0, 256)
    classes = np.mean([len(set(column // 1000)) for column in order.lanes(0).ids.T])
    assert classes > 0.97 * 200 * (1 - (199 / 200) ** 256)
    block_bytes = np.diff(order.block_bounds) * 100_512
    assert block_bytes.max() <= 1_000_000 and block_bytes.mean() > 800_000


def test_the_streams_that_stored_runs_rely_on_never_change():
    assert seeds.derive(0, "order", 1) == 13468106723948230825
    assert TrainOrder(index_of([8], False), 0, 2).lanes(0).ids.tolist() == [
        [0, 2, 6, 7],
        [1, 4, 3, 5],
    ]
    packed = TrainOrder(index_of([60, 10], True), 0, 1).lanes(0)
    assert packed.ids[0, :8].tolist() == [66, 65, 68, 67, 4, 1, 2, 3]
