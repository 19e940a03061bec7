import itertools
import random
import threading
from contextlib import closing

import pytest

from buckets import Faults, served_bucket
from expkit.errors import InputError
from expkit.storage import readahead
from expkit.storage.objects import Span
from expkit.storage.opening import open_storage
from expkit.storage.readahead import read_ahead


def whole(entries):
    return [Span(entry, 0, entry.size) for entry in entries]


def counted(groups, taken):
    for group in groups:
        taken.append(group)
        yield group


@pytest.mark.parametrize("cache_gb", [0, 1])
@pytest.mark.parametrize("depth", [None, 0, 1, 5])
def test_any_groups_arrive_whole_and_in_order_despite_faults(tmp_path, fill, depth, cache_gb):
    contents = fill(tmp_path / "data", {"empty": 0, "small": 100, "a": 90_000, "b": 200_000})
    generator = random.Random(f"{depth} {cache_gb}")

    def span(entry):
        start = generator.randint(0, entry.size)
        return Span(entry, start, min(entry.size, start + generator.choice([0, 50, 5000])))

    with served_bucket(tmp_path / "data", faults=Faults(error_every=7, cut_every=19)) as bucket:
        storage = bucket.config(cache_dir=str(tmp_path / "cache"), cache_gb=cache_gb)
        with open_storage(storage, "") as store:
            entries = list(store.list())
            groups = [
                [span(entry) for entry in generator.choices(entries, k=generator.randrange(6))]
                for _ in range(40)
            ]
            assert list(read_ahead(store, groups, depth)) == [
                [contents[entry.name][start:stop] for entry, start, stop in group]
                for group in groups
            ]


def test_neighbours_share_a_request_and_distant_ranges_do_not(tmp_path, fill):
    fill(tmp_path, {"tar": 1_000_000})
    with served_bucket(tmp_path) as bucket:
        store = bucket.store()
        entry = store.stat("tar")
        groups = [
            [Span(entry, at, at + 1000) for at in (3000 * step, 500_000 + 3000 * step)]
            for step in range(21)
        ]
        list(read_ahead(store, groups, 20))
        assert bucket.reads["tar"] == 4 and bucket.bytes < 130_000


@pytest.mark.parametrize("depth", [0, 1, 6])
def test_no_more_groups_are_taken_than_the_depth(tmp_path, fill, depth):
    fill(tmp_path, {"a": 10, "b": 10})
    with served_bucket(tmp_path, latency_ms=2) as bucket:
        store, taken = bucket.store(), []
        groups = counted(itertools.cycle([whole(store.list()), []]), taken)
        with closing(read_ahead(store, groups, depth)) as arrivals:
            ahead = [len(taken) - used for used, _ in zip(range(1, 20), arrivals, strict=False)]
        assert max(ahead) == depth
        assert depth or bucket.most_in_flight == 1


def test_what_waits_stays_within_the_memory_bound(tmp_path, fill, monkeypatch):
    monkeypatch.setattr(readahead, "MEMORY", 100_000)
    fill(tmp_path, {"x": 10_000})
    with served_bucket(tmp_path) as bucket:
        store, taken = bucket.store(), []
        groups = counted(itertools.repeat(whole(store.list()), 60), taken)
        ahead = [len(taken) - used for used, _ in enumerate(read_ahead(store, groups, 1000), 1)]
        assert max(ahead) == 10


def test_a_group_is_asked_for_at_once_and_latency_widens_the_window(tmp_path, fill):
    fill(tmp_path, {f"{i:03}": 10 for i in range(600)})
    with served_bucket(tmp_path, latency_ms=100) as bucket:
        store = bucket.store()
        spans = whole(store.list())
        list(read_ahead(store, [spans[:40]], None))
        assert bucket.most_in_flight > readahead.FEWEST_THREADS
        bucket.reset()
        list(read_ahead(store, (spans[i : i + 2] for i in range(0, 600, 2)), None))
        assert bucket.most_in_flight > 2 * readahead.FEWEST_THREADS


def test_an_error_comes_at_its_turn(tmp_path, fill):
    fill(tmp_path, dict.fromkeys("abc", 10))
    with served_bucket(tmp_path) as bucket:
        store = bucket.store()
        groups = [whole([entry]) for entry in store.list()]

        def failing():
            yield from groups[:2]
            raise LookupError

        (tmp_path / "c").unlink()
        for source, error in ((groups, InputError), (failing(), LookupError)):
            arrivals = read_ahead(store, source, 8)
            assert next(arrivals) and next(arrivals)
            with pytest.raises(error):
                next(arrivals)


def test_closing_drops_the_queued_requests_and_retries_and_ends_the_threads(
    tmp_path, fill, eventually
):
    fill(tmp_path, {f"{i:03}": 10 for i in range(500)})
    with served_bucket(tmp_path, latency_ms=50) as bucket:
        store = bucket.store()
        arrivals = read_ahead(store, ([span] for span in whole(store.list())), 500)
        next(arrivals)
        threads = [thread for thread in threading.enumerate() if thread.name == "read-ahead"]
        bucket.faults.error_every = 1
        eventually(lambda: bucket.failed)
        arrivals.close()
        eventually(lambda: not any(thread.is_alive() for thread in threads))
        assert threads and len(bucket.reads) < 400
