import logging
import os
import pickle
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from buckets import Faults, served_bucket
from expkit.storage import cache, ledger
from expkit.storage import store as store_module
from expkit.storage.opening import open_storage

SIZE = 40_000


@pytest.fixture
def bucket(tmp_path):
    with served_bucket(tmp_path / "data") as bucket:
        yield bucket


@pytest.fixture
def contents(tmp_path, fill):
    return fill(tmp_path / "data", {f"{s}/{i:02}": SIZE for s in "abc" for i in range(20)})


@pytest.fixture
def job(tmp_path, bucket, contents):
    @contextmanager
    def opened(path="", cold=False, **settings):
        storage = bucket.config(**{"cache_dir": str(tmp_path / "cache"), "cache_gb": 1} | settings)
        with open_storage(storage, path, cold=cold) as store:
            yield store

    return opened


def read_all(store):
    return {entry.name: store.read(entry) for entry in store.list()}


def kept(tmp_path):
    return [path for path in (tmp_path / "cache").glob("bytes/[!.]*/??/**/*") if path.is_file()]


def in_process(store, code):
    script = f"import pickle, sys\nstore = pickle.load(sys.stdin.buffer)\n{code}"
    process = subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE)
    with process.stdin:
        process.stdin.write(pickle.dumps(store))
    return process


def test_a_later_job_fetches_nothing_again(job, bucket, contents):
    for _ in range(2):
        with job() as store:
            assert read_all(store) == contents
    assert bucket.bytes == 60 * SIZE == store.counters()["cached_bytes"]
    assert store.cache_gb == 1 and store.keeps(10**9) and not store.keeps(10**9 + 1)


def test_a_cache_of_no_size_keeps_nothing(job, bucket, tmp_path):
    with job(cache_gb=0) as store:
        assert read_all(store) == read_all(store) and not store.keeps(1)
    assert bucket.bytes == 120 * SIZE and not kept(tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_overlapping_reads_from_many_threads_fetch_each_byte_once(
    job, bucket, contents, monkeypatch, seed
):
    for module in (cache, store_module):
        monkeypatch.setattr(module, "CHUNK", 15_000)
    generator = random.Random(seed)
    starts = [generator.randrange(1, SIZE) for _ in range(150)]
    ranges = [(start, min(SIZE, start + generator.randrange(3000))) for start in starts]
    with job() as store, ThreadPoolExecutor(12) as pool:
        entry = store.stat("a/00")
        chunks = list(pool.map(lambda bounds: store.read(entry, *bounds), ranges))
        assert chunks == [contents["a/00"][start:stop] for start, stop in ranges]
        assert bucket.bytes == len({at for start, stop in ranges for at in range(start, stop)})
        assert store.read(entry) == contents["a/00"] and bucket.bytes == SIZE


def test_a_hole_between_wanted_ranges_is_not_fetched(job, bucket, contents):
    with job() as store:
        entry, ranges = store.stat("a/00"), [(0, 100), (200, 300)]
        chunks = [store.read(entry, *bounds) for bounds in ranges]
        assert store.read_ranges(entry, ranges) == chunks and bucket.bytes == 200


def test_concurrent_processes_share_each_fetch(tmp_path, contents):
    with served_bucket(tmp_path / "data", latency_ms=20) as bucket:
        storage = bucket.config(cache_dir=str(tmp_path / "cache"), cache_gb=1)
        with open_storage(storage, "a") as store:
            code = "assert all(len(store.read(entry)) == entry.size for entry in store.list())"
            readers = [in_process(store, code) for _ in range(3)]
            assert [reader.wait() for reader in readers] == [0, 0, 0]
        assert bucket.bytes == 20 * SIZE


@pytest.mark.parametrize("stop", [SIZE, 100])
def test_a_replaced_object_is_never_served_stale(job, tmp_path, overwrite, stop):
    with job() as store:
        store.read(store.stat("a/00"), 0, stop)
        data = overwrite(tmp_path / "data/a/00")
        assert store.read(store.stat("a/00"), 0, stop) == data[:stop]
    assert len(kept(tmp_path)) == 1


@pytest.mark.parametrize("stop", [SIZE, 100])
def test_a_killed_fetch_leaves_nothing_trusted(job, bucket, contents, tmp_path, eventually, stop):
    with job() as store:
        entry = store.stat("a/00")
        bucket.faults.stall_every = 1
        reader = in_process(
            store, f"from expkit.storage.objects import Entry\nstore.read({entry}, 0, {stop})"
        )
        eventually(lambda: bucket.failed)
        reader.kill()
        reader.wait()
        bucket.faults = Faults()
        (claim,) = kept(tmp_path)
        claim.write_bytes(b"half")
        assert store.read(entry, 0, stop) == contents["a/00"][:stop]
        assert [path.suffix for path in kept(tmp_path)] == [""]


def test_a_file_cut_short_by_a_crash_is_fetched_again(job, contents, tmp_path):
    with job() as store:
        read_all(store)
        for path in kept(tmp_path):
            os.truncate(path, 1000)
    (tmp_path / "cache/bytes/ledger.json").write_text("{")
    with job() as store:
        assert read_all(store) == contents


def test_past_its_cap_the_cache_keeps_the_same_part(job, bucket, contents, tmp_path):
    fetched = []
    for seed in range(3):
        with job(cache_gb=0.001) as store:
            bucket.reset()
            for entry in random.Random(seed).sample(list(store.list()), 60):
                assert store.read(entry) == contents[entry.name]
            fetched.append(set(bucket.reads))
    assert fetched[1] == fetched[2] and len(fetched[1]) == 60 - 24
    assert sum(path.stat().st_size for path in kept(tmp_path)) <= 1e6


def test_room_comes_from_the_idle_data_set_that_was_used_longest_ago(job, bucket):
    for path in "abac":
        with job(path, cache_gb=0.002) as store:
            read_all(store)
    bucket.reset()
    for path in "ac":
        with job(path, cache_gb=0.002) as store:
            read_all(store)
    assert bucket.bytes == 0


def test_a_data_set_in_use_is_never_evicted(job, bucket):
    with job("a", cache_gb=0.001) as first, job("b", cache_gb=0.001) as second:
        read_all(first)
        read_all(second)
        bucket.reset()
        read_all(first)
    assert bucket.bytes == 0


def test_a_lowered_cap_is_met_and_long_unused_bytes_give_way(job, tmp_path):
    with job() as store:
        read_all(store)
    for path in kept(tmp_path)[:50]:
        os.utime(path, (0, 0))
    with job(cache_gb=0.001):
        assert len(kept(tmp_path)) == 10
    with job(cache_gb=0.0001):
        assert len(kept(tmp_path)) == 2


def test_a_cold_cache_is_private_and_goes_with_its_job(job, bucket, tmp_path):
    with job() as store:
        read_all(store)
    with job(cold=True) as store:
        assert read_all(store) == read_all(store)
    assert bucket.bytes == 120 * SIZE
    assert len(kept(tmp_path)) == 60 and not os.listdir(tmp_path / "cache/cold")


@pytest.mark.parametrize(("free_gb", "cap_gb"), [(100, 50), (8, 3), (4, 0)])
def test_auto_leaves_room_on_the_disk(job, monkeypatch, free_gb, cap_gb):
    usage = shutil.disk_usage("/")._replace(free=free_gb * 10**9)
    monkeypatch.setattr(ledger.shutil, "disk_usage", lambda path: usage)
    with job(cache_gb="auto") as store:
        assert store.cache_gb == cap_gb


def test_a_filling_disk_turns_caching_off(job, contents, monkeypatch, caplog, tmp_path):
    usage = shutil.disk_usage("/")._replace(free=1000)
    monkeypatch.setattr(ledger.shutil, "disk_usage", lambda path: usage)
    with job() as store, caplog.at_level(logging.WARNING):
        assert read_all(store) == contents
    assert len(caplog.records) == 1 and not kept(tmp_path)


def test_a_write_that_fails_midway_does_not_fail_the_read(job, tmp_path):
    code = (
        "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))\n"
        "assert all(len(store.read(entry)) == entry.size for entry in store.list())"
    )
    with job() as store:
        assert in_process(store, code).wait() == 0
    assert not kept(tmp_path)


def test_an_unusable_cache_folder_does_not_stop_the_run(job, contents, tmp_path):
    with job(cache_dir=str(tmp_path / "data/a/00/cache")) as store:
        assert read_all(store) == contents and store.cache_gb == 0
