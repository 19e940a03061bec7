import random
from contextlib import contextmanager

import pytest

from expkit.config.dataset import DatasetConfig
from expkit.config.storage import StorageConfig
from expkit.data.indexing import index_dataset, reading
from expkit.storage.opening import open_storage
from samples import class_folders, local_store, write_files, write_tar


@contextmanager
def bucket(root, cache, cache_gb):
    storage = StorageConfig(
        _target_="expkit.storage.gcs.open_gcs",
        emulate=True,
        local_dir=str(root.parent),
        cache_dir=str(cache),
        cache_gb=cache_gb,
    )
    with open_storage(storage, root.name) as store:
        yield store


def everything(store, cache, layout="wds", **settings):
    dataset = DatasetConfig(val_fraction=0, **settings)
    index = index_dataset(store, dataset, layout, cache).splits["train"]
    return [(index.keys[i], index.labels[i], store.read(*index.span(i))) for i in range(len(index))]


@pytest.mark.parametrize(("cache_gb", "picture_kb"), [(1, 1), (1, 40), (0, 40), (0.0001, 40)])
def test_a_scan_and_an_epoch_fetch_little_more_than_the_data(
    root, cache, monkeypatch, cache_gb, picture_kb
):
    monkeypatch.setattr(reading, "CHUNK", 50_001)  # so that headers straddle pieces
    chance = random.Random(0)
    for shard in range(3):
        members = {}
        for i in range(30):
            members[f"é{shard}_{i}.cls"] = str(i % 3)  # the accent brings a pax header
            members[f"é{shard}_{i}.jpg"] = chance.randbytes(picture_kb * chance.randint(500, 1500))
        write_tar(root / f"shards/train-{shard}.tar", members)
    total = sum(path.stat().st_size for path in root.glob("shards/*"))
    with bucket(root, cache, cache_gb) as store:
        assert everything(store, cache) == everything(local_store(root), cache)
        assert store.counters()["fetched_bytes"] <= total * (1 if cache_gb == 1 else 1.05)


def test_every_source_has_the_same_keys_in_a_bucket_as_on_disk(root, cache):
    class_folders(root, ["é a", "é", "é-b"], train=2)
    write_files(root, {"l/t.txt": "train/é a/1.jpg 1\ntrain/é/0.jpg 0"})
    write_tar(root / "t.tgz", {"t/0/a.png": "x", "t/1/b.png": "y"}, compression="gz")
    with bucket(root, cache, 1) as store:
        for train in ("train", "l/t.txt", "t.tgz"):
            local = everything(local_store(root), cache, "files", train=train)
            assert everything(store, cache, "files", train=train) == local


def test_the_shards_that_fit_in_the_cache_are_fetched_once_and_in_one_piece(root, cache):
    members = {f"{i}.{kind}": "0" for i in range(400) for kind in ("cls", "jpg")}
    size = sum(
        write_tar(root / f"shards/train-{shard}.tar", members).stat().st_size for shard in range(4)
    )
    with bucket(root, cache, cache_gb=0.9 * size / 1e9) as store:
        index = index_dataset(store, DatasetConfig(val_fraction=0), "wds", cache).splits["train"]
        for shard in index.objects:
            store.read(shard)
        assert size < store.counters()["fetched_bytes"] < 1.3 * size


@pytest.mark.parametrize(("cache_gb", "size"), [(1, 300), (0, 300), (1, 20_000), (0, 20_000)])
def test_a_hold_out_from_a_bucket_is_the_same_and_adds_little_to_an_epoch(
    root, cache, cache_gb, size
):
    def sides(store):
        splits = index_dataset(store, DatasetConfig(val_fraction=0.3), "files", cache).splits
        return [
            {it.keys[i]: store.read(*it.span(i)) for i in range(len(it))} for it in splits.values()
        ]

    files = {f"train/c/{i}.jpg": random.Random(i).randbytes(size) for i in range(60)}
    write_files(root, files | {"train/c/14.jpg": files["train/c/0.jpg"]})
    with bucket(root, cache, cache_gb) as store:
        train, val = sides(store)
        assert store.counters()["fetched_bytes"] <= 60 * size * (1.02 if cache_gb else 1.1)
    assert [train, val] == sides(local_store(root))
    assert files.keys() - train.keys() - val.keys() == {"train/c/14.jpg"}
