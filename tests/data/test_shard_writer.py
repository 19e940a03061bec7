import json

import pytest

from expkit.config.dataset import DatasetConfig
from expkit.data.indexing import index_dataset
from expkit.data.shard_writer import write_shards
from expkit.errors import InputError
from samples import class_folders, local_store, picture, wds_shards, write_files, write_tar


class Killed(BaseException):
    pass


@pytest.fixture
def root(tmp_path):
    return class_folders(tmp_path / "data", train=10, val=2)


def index(root, layout, **settings):
    return index_dataset(
        local_store(root), DatasetConfig(**settings), layout, root.parent / "cache"
    )


def shard(root, *, store=None, seed=0, max_samples=8, max_bytes=10**9, **settings):
    return write_shards(
        store or local_store(root),
        DatasetConfig(**settings),
        index(root, "files", **settings),
        seed=seed,
        max_samples=max_samples,
        max_bytes=max_bytes,
    )


def samples(root, layout, split="train", **settings):
    found, store = index(root, layout, **settings).splits[split], local_store(root)
    names = [*found.classes, None]
    return [(bytes(store.read(*found.span(i))), names[found.labels[i]]) for i in range(len(found))]


def on_disk(root):
    return {path.name: path.read_bytes() for path in sorted(root.glob("shards/*.tar"))}


def test_shards_hold_the_same_bytes_and_class_names_in_another_order(root):
    summary = shard(root)
    assert summary.splits["train"].shards == [f"shards/train-00000{i}.tar" for i in range(3)]
    assert sum(one.nbytes for one in summary.splits.values()) == len(
        b"".join(on_disk(root).values())
    )
    assert "train: 20 samples in 3 shards" in str(summary)
    assert samples(root, "wds") != samples(root, "files")
    for split in ("train", "val"):
        assert sorted(samples(root, "wds", split)) == sorted(samples(root, "files", split))


def test_stock_webdataset_reads_every_sample_whatever_its_name(root):
    import webdataset

    names = ["a.b.jpg", "a.c.jpg", "a_b.jpg", "a.b.JPEG", f"{'é' * 100}.jpg"]
    write_files(root / "train/cat", names)
    write_files(root, {"train/dog/really.JPEG": picture(1, format="PNG")})
    urls = [str(root / name) for name in shard(root, max_samples=99).splits["train"].shards]
    read = list(webdataset.WebDataset(urls, shardshuffle=False))
    found = [(s.get("jpg") or s["png"], ["cat", "dog"][int(s["cls"])]) for s in read]
    assert sorted(found) == sorted(samples(root, "files"))
    assert len({sample["__key__"] for sample in read}) == 26
    assert sum("png" in sample for sample in read) == 1


def test_the_seed_alone_decides_the_bytes(root):
    first, other, again = (shard(root, seed=seed) and on_disk(root) for seed in (0, 1, 0))
    assert first == again != other


def test_a_hold_out_becomes_the_validation_shards(root):
    settings = {"train": "train", "val": None, "val_fraction": 0.3}
    shard(root, **settings)
    assert sorted(samples(root, "wds", "val")) == sorted(samples(root, "files", "val", **settings))
    shard(root, val=None, val_fraction=0)
    assert not any(name.startswith("val") for name in on_disk(root))


def test_unlabelled_pictures_stay_unlabelled(root):
    write_files(root, {"all.txt": "train/cat/0.jpg\ntrain/dog/0.jpg\n"})
    shard(root, train="all.txt", val=None, val_fraction=0)
    assert [label for _, label in samples(root, "wds", val_fraction=0)] == [None, None]


def test_a_tar_of_folders_can_be_packed(root):
    write_tar(root / "t.tgz", {"t/0/a.png": "x", "t/1/b.png": "y"}, compression="gz")
    shard(root, train="t.tgz", val=None, val_fraction=0)
    assert sorted(samples(root, "wds", val_fraction=0)) == [(b"x", "0"), (b"y", "1")]


def test_writing_again_leaves_no_old_shard_and_spares_other_sets(root):
    other = {"train_shards": "shards/t{0..1}.tar", "val_shards": "shards/v.tar"}
    shard(root, **other)
    assert len(shard(root, max_bytes=12_000).splits["train"].shards) > 3
    shard(root, max_samples=20)
    assert list(on_disk(root)) == [
        "t0.tar",
        "t1.tar",
        "train-000000.tar",
        "v.tar",
        "val-000000.tar",
    ]
    assert sorted(samples(root, "wds", **other)) == sorted(samples(root, "wds"))


@pytest.mark.parametrize("packed_before", [False, True])
@pytest.mark.parametrize("split", ["train", "val"])
def test_a_users_own_shards_are_never_touched(root, split, packed_before):
    if packed_before:
        shard(root)
    wds_shards(root, **{split: [1]})
    before = on_disk(root)
    with pytest.raises(InputError, match=f"didn't write.*{split}-000000.tar"):
        shard(root)
    assert on_disk(root) == before


@pytest.mark.parametrize("packed_before", [False, True])
@pytest.mark.parametrize("survivors", range(4))
def test_half_a_set_is_refused_until_it_is_written_again(root, survivors, packed_before):
    if packed_before:
        shard(root, seed=1, max_samples=3)
    store, opened = local_store(root), []
    open_write = store.open_write

    def dying(name):
        opened.extend([name] * name.endswith(".tar"))
        if len(opened) > survivors:
            raise Killed
        return open_write(name)

    store.open_write = dying
    with pytest.raises(Killed):
        shard(root, store=store)
    with pytest.raises(InputError, match="expkit shard"):
        index(root, "wds")
    shard(root)
    assert sorted(samples(root, "wds")) == sorted(samples(root, "files"))


def test_a_set_that_was_copied_in_part_is_refused(root):
    shard(root)
    (root / "shards/train-000001.tar").unlink()
    with pytest.raises(InputError, match=r"lacks 1 .*train-000001\.tar"):
        index(root, "wds")
    assert len(samples(root, "wds", train_shards="shards/train-00000{0,2}.tar")) == 13


def test_a_manifest_of_a_later_format_is_not_guessed_at(root):
    shard(root)
    write_files(root, {"shards/expkit-shards.json": json.dumps({"format": 2})})
    with pytest.raises(InputError, match="Upgrade"):
        index(root, "wds")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train_shards": "shards/*.tar"}, "would also match"),
        ({"train_shards": "*/t-*.tar"}, "can't be named"),
        ({"train_shards": "t-*.tar.gz"}, "can't be named"),
        ({"val_shards": "v{0..9}.tar"}, "10 shards for 4 samples"),
        ({"val_shards": None}, "set dataset.val_shards"),
    ],
)
def test_a_pattern_that_cannot_be_written_is_refused_first(root, settings, message):
    with pytest.raises(InputError, match=message):
        shard(root, **settings)
    assert sorted(path.name for path in root.iterdir()) == ["train", "val"]
