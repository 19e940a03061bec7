import os
import shutil
import subprocess

import pytest

from expkit.data.index import Index
from expkit.errors import InputError
from needs import need_program
from samples import class_folders, local_store, picture, wds_shards, write_files, write_tar

SHARD = "shards/train-0.tar"
LONG = "d" * 120 + "/" + "é" * 120


def contents(root, found):
    store = local_store(root)
    return [bytes(store.read(*found.span(i))) for i in range(len(found))]


def test_uneven_shards_give_each_sample_its_address(root, index):
    wds_shards(root, train=[5, 1, 0, 3], val=[2])
    indexed = index("wds")
    train = Index.open(indexed.folders["train"])
    assert list(train.keys) == [f"train{i:05d}" for i in range(9)]
    assert train.labels.tolist() == [i % 2 for i in range(9)]
    assert contents(root, train) == [picture(("train", i)) for i in range(9)]
    assert train.describe(5) == "train00005 in shards/train-000001.tar"
    assert not train.local
    assert "train-000002.tar" in indexed.notes[0]


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ({"a.cls": "1\n", "a.JPG": "", "b.png": "", "b.cls": "0"}, {"a": "1", "b": "0"}),
        ({"a.jpg": "", "b.jpg": "", "b.cls": "dog", "a.cls": "cat"}, {"a": "cat", "b": "dog"}),
        (
            {"./": "", "./x/": "", "./x/a.jpg": "", "./x/a.cls": "0", "./x/._a.jpg": ""},
            {"x/a": "0"},
        ),
        ({f"{LONG}.jpg": "", f"{LONG}.cls": "0"}, {LONG: "0"}),
        ({"v.1.jpg": "", "v.1.cls": "0", "v.2.jpg": "", "v.2.cls": "1"}, {"v.1": "0", "v.2": "1"}),
        ({"a.seg.png": "", "a.jpg": "", "a.txt": "a cat", "a.cls": "0", "README": ""}, {"a": "0"}),
        ({"a.input.jpg": "", "a.target.cls": "0"}, {"a": "0"}),
        ({"a.jpg": "", "a.json": '{"url": 1, "label": "cat"}'}, {"a": "cat"}),
        ({"a.jpg": "", "a.json": '{"label": 5}', "a.cls": "0"}, {"a": "0"}),
        (
            {"a.jpg": "", "a.json": '{"label": [1]}', "b.jpg": "", "b.json": "{"},
            dict.fromkeys("ab"),
        ),
        ({"cat.0.jpg": "", "cat.1.jpg": ""}, {"cat.0": None, "cat.1": None}),
        ({"a.jpg": "", "a.cls": "-1", "b.jpg": "", "b.cls": "0"}, {"a": None, "b": "0"}),
        ({"x/a.jpg": "", "x/b.jpg": ""}, {"x/a": None, "x/b": None}),
        ({"t/cat/a.jpg": "", "t/dog/x/a.jpg": ""}, {"t/cat/a": "cat", "t/dog/x/a": "dog"}),
    ],
)
def test_members_become_samples(root, train, members, expected):
    write_tar(root / SHARD, members)
    assert train("wds") == expected


def test_the_picture_is_chosen_over_its_mask(root, index):
    write_tar(root / SHARD, {"a.png": "mask", "a.0.jpg": "crop", "a.jpg": "photo", "a.cls": "0"})
    assert contents(root, index("wds", val_fraction=0).splits["train"]) == [b"photo"]


def test_a_key_that_comes_again_is_another_sample(root, index):
    write_tar(root / SHARD, [("a.cls", "0"), ("a.jpg", "x"), ("a.cls", "1"), ("a.jpg", "y")])
    train = index("wds", val_fraction=0).splits["train"]
    assert (train.labels.tolist(), contents(root, train)) == ([0, 1], [b"x", b"y"])


def test_a_folder_to_each_shard_is_no_class(root, train):
    for number in range(2):
        write_tar(root / f"shards/train-{number}.tar", {f"part{number}/a.jpg": ""})
    assert train("wds") == {"part0/a": None, "part1/a": None}


def test_the_tar_command_and_its_hard_links_are_understood(root, tmp_path, index):
    need_program("tar")
    class_folders(tmp_path / "loose", train=1)
    os.link(tmp_path / "loose/train/cat/0.jpg", tmp_path / "loose/train/cat/1.jpg")
    root.mkdir()
    subprocess.run(["tar", "-cf", root / "all.tar", "-C", tmp_path / "loose", "."], check=True)
    train = index(train="all.tar", val_fraction=0).splits["train"]
    found = dict(zip(train.keys, contents(root, train), strict=True))
    assert found["train/cat/0"] == found["train/cat/1"] == picture("train/cat/0.jpg")
    assert sorted(train.labels) == [0, 0, 1]


@pytest.mark.parametrize("compression", ["gz", "bz2", "xz"])
@pytest.mark.parametrize("layout", ["files", "wds"])
def test_a_compressed_tar_is_unpacked_once_into_the_cache(root, cache, index, compression, layout):
    name = f"train.tar.{compression}"
    write_tar(root / name, {"t/3/a.png": "x", "t/10/b.png": "y"}, compression=compression)
    settings = {"train": name, "train_shards": name, "val_fraction": 0}
    train = Index.open(index(layout, **settings).folders["train"])
    assert (train.labels.tolist(), contents(root, train)) == ([3, 10], [b"x", b"y"])
    assert train.local and name in train.describe(0)
    assert os.listdir(root) == [name]
    shutil.rmtree(cache / "unpacked")
    assert contents(root, index(layout, **settings).splits["train"]) == [b"x", b"y"]


def test_braces_name_exactly_those_shards(root, index):
    wds_shards(root, train=[1, 2, 4], val=[1])
    assert len(index("wds", train_shards="shards/train-{000001..000002}.tar").splits["train"]) == 6
    assert len(index("wds", train_shards="**/train-*[02].tar").splits["train"]) == 5
    with pytest.raises(InputError, match=r"lacks \(shards/train-000003.tar\)"):
        index("wds", train_shards="shards/train-{000001..000003}.tar")
    with pytest.raises(InputError, match="braces"):
        index("wds", train_shards="shards/train-{0..3.tar")


@pytest.mark.parametrize(
    ("compression", "damage", "message"),
    [
        ("", lambda data: data[:3000], "is cut short"),
        ("", lambda data: data[:1540] + b"?" + data[1541:], "damaged header at byte 1,536"),
        ("", lambda data: b"<html>" * 100, "is not a tar"),
        ("", lambda data: b"", "is not a tar"),
        ("", lambda data: b"PK\x03\x04" + data, "is a zip"),
        ("gz", lambda data: data[:-20], "can't be decompressed"),
    ],
)
def test_a_damaged_shard_is_named(root, index, compression, damage, message):
    wds_shards(root, train=[2, 2])
    path = write_tar(
        root / SHARD, {"a.jpg": "x" * 600, "b.jpg": "y" * 2000}, compression=compression
    )
    write_files(root, {SHARD: damage(path.read_bytes())})
    with pytest.raises(InputError, match=f"train-0.tar.*{message}"):
        index("wds")


def test_shards_without_pictures_say_what_they_hold(root, index):
    write_tar(root / SHARD, {"x/": "", "x/1.txt.gz": "", "x/2.txt.gz": ""})
    with pytest.raises(InputError, match=r"no pictures, only members such as x/1\.txt\.gz"):
        index("wds")


def test_halves_of_samples_are_pointed_out(root, index):
    write_tar(root / SHARD, {"a.jpg": "", "a.cls": "0", "b.cls": "0", "c.jpg": ""})
    notes = index("wds", val_fraction=0).notes
    assert f"without a picture, such as b in {SHARD}" in notes[0]
    assert f"no label, such as c in {SHARD}" in notes[1]


@pytest.mark.parametrize(
    ("size", "most_reads", "most_share"), [(3000, 15, 1), (100_000, 205, 0.05)]
)
def test_small_members_are_read_in_few_pieces_and_large_ones_skipped(
    root, train, monkeypatch, size, most_reads, most_share
):
    members = {}
    for i in range(200):
        members |= {f"{i}.jpg": bytes(size), f"{i}.cls": str(i % 3)}
    total = write_tar(root / SHARD, members).stat().st_size
    counts, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *it: counts.append(len(data := pread(*it))) or data)
    assert train("wds") == {str(i): str(i % 3) for i in range(200)}
    assert len(counts) <= most_reads and sum(counts) <= total * most_share
