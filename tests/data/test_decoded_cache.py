import multiprocessing
import os
import pickle
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from expkit import resources
from expkit.data.decoded_cache import DecodedCache, auto_capacity, shared_file

MB, GB = 1 << 20, 1 << 30
FORK = multiprocessing.get_context("fork")


def sample(i):
    return np.full((1 + i % 13, 1 + i % 29, 3), i, np.int32)


def fill(cache, ids):
    for i in ids:
        cache.put(i, sample(i))


def kept(cache, samples):
    """The ids that the cache has, each checked for its content."""
    ids = np.flatnonzero(cache.has(np.arange(samples))).tolist()
    assert all(np.array_equal(cache.get(i), sample(i)) for i in ids)
    return ids


def forked(function, *arguments):
    process = FORK.Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


def outcome(process):
    process.join(60)
    return process.exitcode


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(
        arrays(
            st.sampled_from([np.uint8, np.int32, np.int64, np.float16]),
            array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5),
        ),
        max_size=12,
    ),
    st.integers(0, 2000),
)
def test_what_is_kept_comes_back_unchanged_and_within_the_capacity(items, capacity):
    cache = DecodedCache(None, len(items), capacity)
    for i, item in enumerate(items):
        room = (capacity - cache.used_bytes) * cache.growing
        cache.put(i, item.T)
        assert cache.get(i) is not None or room < item.nbytes + 48
    assert cache.used_bytes <= capacity
    for i, has in enumerate(cache.has(np.arange(len(items)))):
        if has:
            np.testing.assert_array_equal(cache.get(i), items[i].T, strict=True)
        else:
            assert cache.get(i) is None


def test_an_entry_is_written_once_and_cannot_be_changed():
    cache = DecodedCache(None, 9, MB)
    fill(cache, [5])
    used = cache.used_bytes
    cache.put(5, sample(6))
    with pytest.raises(ValueError, match="read-only"):
        cache.get(5)[:] = 0
    assert (kept(cache, 9), cache.used_bytes) == ([5], used)


def test_an_entry_outlives_its_cache_object():
    cache = DecodedCache(None, 9, MB)
    fill(cache, [5])
    entry = cache.get(5)
    del cache
    np.testing.assert_array_equal(entry, sample(5))


def test_ranks_workers_and_threads_fill_one_cache():
    def rank(path, number):
        cache = DecodedCache(path, 6000, 64 * MB)
        worker = forked_worker(cache, range(number, 6000, 6))
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda k: fill(cache, range(number + k, 6000, 6)), (2, 4)))
        os.waitpid(worker, 0)

    def forked_worker(cache, ids):
        if not (pid := os.fork()):
            fill(cache, ids)
            os._exit(0)
        return pid

    with shared_file() as path:
        assert [outcome(p) for p in [forked(rank, path, n) for n in (0, 1)]] == [0, 0]
        assert len(kept(DecodedCache(path, 6000, 64 * MB), 6000)) == 6000


def test_the_first_rank_decides_the_capacity_and_all_must_agree_on_the_samples():
    with shared_file() as path:
        first, second = DecodedCache(path, 50, MB), DecodedCache(path, 50, 0)
        with pytest.raises(ValueError, match="50 samples"):
            DecodedCache(path, 51, MB)
    fill(second, range(50))
    assert len(kept(first, 50)) == 50


def test_a_pickled_cache_is_the_same_cache():
    cache = DecodedCache(None, 9, MB)
    fill(pickle.loads(pickle.dumps(cache)), [3])
    assert kept(cache, 9) == [3]


@pytest.mark.parametrize("moment", ["expkit.resources.free_memory", "os.pwritev"])
def test_a_writer_killed_with_the_lock_or_before_its_write_harms_nobody(monkeypatch, moment):
    def writer():
        monkeypatch.setattr(moment, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        fill(cache, [1])

    cache = DecodedCache(None, 3, MB)
    assert outcome(forked(writer)) == -signal.SIGKILL
    assert kept(cache, 3) == []
    assert outcome(forked(fill, cache, range(3))) == 0
    assert kept(cache, 3) == [0, 1, 2]


def test_writers_killed_at_random_leave_only_whole_entries():
    cache, rng = DecodedCache(None, 20_000, 128 * MB), np.random.default_rng(0)
    for _ in range(15):
        writer = forked(fill, cache, rng.permutation(20_000).tolist())
        time.sleep(rng.uniform(0.005, 0.03))
        writer.kill()
        writer.join()
    fill(cache, range(20_000))
    assert len(kept(cache, 20_000)) == 20_000


def test_a_killed_job_leaves_no_file():
    script = (
        "import sys, os; from expkit.data.decoded_cache import shared_file\n"
        "with shared_file() as path:\n"
        "    print(path, os.stat(path).st_nlink, 'torch' in sys.modules, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as launcher:
        path, names, torch_imported = launcher.stdout.readline().split()
        fill(DecodedCache(Path(path), 3, MB), range(3))
        launcher.kill()
    assert (names, torch_imported, os.path.exists(path)) == ("0", "False", False)


@pytest.mark.parametrize("when", ["at the start", "later"])
def test_when_the_file_cannot_grow_the_job_goes_on(when):
    def job():
        cache = DecodedCache(None, 500, 64 * MB) if when == "later" else None
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        cache = cache or DecodedCache(None, 500, 64 * MB)
        fill(cache, range(500))
        count = len(kept(cache, 500))
        assert 0 < count < 500 if when == "later" else count == 0

    assert outcome(forked(job)) == 0


def test_the_cache_stops_growing_when_others_take_the_memory(monkeypatch):
    cache = DecodedCache(None, 100, GB)
    fill(cache, [0])
    monkeypatch.setattr(resources, "free_memory", lambda: 100 * MB)
    for i in range(1, 100):
        cache.put(i, np.zeros(MB, np.uint8))
    assert cache.used_bytes < 17 * MB
    assert kept(cache, 1) == [0]


@pytest.mark.parametrize(("free", "capacity"), [(GB, 0), (4 * GB, GB), (102 * GB, 50 * GB)])
def test_the_automatic_capacity_leaves_room(monkeypatch, free, capacity):
    monkeypatch.setattr(resources, "free_memory", lambda: free)
    assert auto_capacity() == capacity


def test_small_arrays_that_are_alike_come_as_one():
    cache, rng = DecodedCache(None, 6, MB), np.random.default_rng(0)
    items = [rng.integers(999, size=shape) for shape in [(3, 5)] * 4 + [(5, 3)]]
    for i in (2, 0, 4, 3, 1):
        cache.put(i, items[i])
    stacked = cache.stack(np.array([3, 0, 1]))
    np.testing.assert_array_equal(stacked, [items[3], items[0], items[1]], strict=True)
    assert cache.stack(np.array([0, 4])) is None  # another shape
    assert cache.stack(np.array([0, 5])) is None  # not kept
