import os
import random

import pytest

from buckets import served_bucket
from expkit.config.storage import StorageConfig
from expkit.errors import InputError
from expkit.storage.opening import store_at


def test_links_are_followed_but_never_round_a_loop(tmp_path, fill):
    root = tmp_path / "root"
    fill(tmp_path, {"root/a/1": 1, "root/b/2": 2, "outside/3": 3})
    (root / "a/to_b").symlink_to(root / "b")
    (root / "b/to_a").symlink_to(root / "a")
    (root / "out").symlink_to(tmp_path / "outside")
    (root / "up").symlink_to(tmp_path)
    (root / "file").symlink_to(root / "a/1")
    (root / "broken").symlink_to(root / "nothing")
    (root / "knot").symlink_to(root / "knot")
    os.mkfifo(root / "pipe")
    listing = store_at(root, StorageConfig()).list()
    assert list(listing.names) == ["a/1", "a/to_b/2", "b/2", "b/to_a/1", "file", "out/3"]
    with served_bucket(root) as bucket:
        assert list(bucket.store().list()) == list(listing)


def test_a_link_above_a_linked_root_repeats_nothing(tmp_path, fill):
    fill(tmp_path, {"disk/set/x": 1})
    (tmp_path / "disk/set/up").symlink_to("..")
    (tmp_path / "data").symlink_to("disk/set")
    assert list(store_at(tmp_path / "data", StorageConfig()).list().names) == ["x"]


def test_a_name_need_not_be_utf8(tmp_path, fill):
    contents = fill(tmp_path, {os.fsdecode(b"caf\xe9.jpg"): 9})
    with served_bucket(tmp_path) as bucket:
        for store in (store_at(tmp_path, StorageConfig()), bucket.store()):
            assert {entry.name: store.read(entry) for entry in store.list()} == contents


def test_direct_reads_give_any_range(tmp_path, fill):
    data = fill(tmp_path, {"x": 20_001})["x"]
    store = store_at(tmp_path, StorageConfig(direct_io=True))
    generator = random.Random(0)
    ranges = [sorted(generator.sample(range(len(data)), 2)) for _ in range(50)]
    for start, stop in [(0, len(data)), (4096, 8192), (20_000, 20_001), *ranges]:
        assert store.read(store.stat("x"), start, stop) == data[start:stop]


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"Cannot write .*file/run/x"):
        store_at(tmp_path / "file/run", StorageConfig()).write("x", b"")


def test_deleting_a_link_spares_what_it_points_to(tmp_path, fill):
    fill(tmp_path, {"real/x": 1})
    (tmp_path / "link").symlink_to(tmp_path / "real")
    store_at(tmp_path, StorageConfig()).delete("link")
    assert os.listdir(tmp_path) == ["real"] and (tmp_path / "real/x").exists()
