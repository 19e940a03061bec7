import random
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from expkit.config.dataset import DatasetConfig
from expkit.data.index import Index
from expkit.data.indexing import index_dataset
from expkit.data.indexing.holdout import hold_out
from expkit.errors import InputError
from expkit.storage.objects import Entry, Listing
from samples import class_folders, local_store, write_files, write_tar


def of_keys(keys):
    return Index.of_pictures(Listing.of(Entry(key, 1, 1) for key in keys))


def keys(indexed, split):
    return set(indexed.splits[split].keys)


def test_without_val_a_share_is_held_out_and_the_user_is_told(root, index):
    write_files(class_folders(root, train=100), ["valid/cat/0.jpg"])
    indexed = index(val_fraction=0.2)
    assert len(keys(indexed, "train") | keys(indexed, "val")) == 200
    assert not keys(indexed, "train") & keys(indexed, "val")
    assert "held out" in indexed.notes[0]
    assert "valid/" in indexed.notes[1]
    assert index(val_fraction=0.2).notes == indexed.notes


def test_each_side_is_the_same_whichever_splits_are_wanted(root, index):
    class_folders(root, train=30)
    for split in ("train", "val"):
        alone = index(wanted=(split,))
        assert list(alone.splits) == [split]
        assert keys(alone, split) == keys(index(), split)


def test_the_hold_out_survives_a_move_and_additions(root, tmp_path, index):
    class_folders(root, train=40)
    before = index()
    shutil.rmtree(root)
    root.symlink_to(class_folders(tmp_path / "moved", train=80))
    after = index()
    assert keys(before, "train") < keys(after, "train")
    assert keys(before, "val") < keys(after, "val")


def test_the_hold_out_never_changes_between_versions():
    held = hold_out(of_keys(f"train/cat/{i}.jpg" for i in range(60)), 0.1, None)["val"]
    assert list(held.keys) == [f"train/cat/{i}.jpg" for i in (38, 39, 56)]


@pytest.mark.parametrize("fraction", [0.05, 0.2, 0.9])
def test_the_share_is_the_one_asked_for(fraction):
    held = hold_out(of_keys(f"train/{i}.jpg" for i in range(10_000)), fraction, None)["val"]
    assert len(held) / 10_000 == pytest.approx(fraction, abs=0.015)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(1, 5), min_size=2, max_size=30), st.floats(0.01, 0.9))
def test_groups_stay_whole_and_neither_side_is_empty(sizes, fraction):
    whole = of_keys(f"{i % 2}/p{g}_{i}.jpg" for g, size in enumerate(sizes) for i in range(size))
    sides = hold_out(whole, fraction, r"/(p\d+)_")
    train, val = ({key[2:].split("_")[0] for key in side.keys} for side in sides.values())
    assert train and val and not train & val
    assert sum(map(len, sides.values())) == len(whole)


@pytest.mark.parametrize(
    ("group_by", "message"),
    [("(", "no regular expression"), ("patient", "matches no key"), ("train", "one group")],
)
def test_a_useless_group_pattern_is_refused(root, index, group_by, message):
    class_folders(root, train=3)
    with pytest.raises(InputError, match=message):
        index(group_by=group_by)


def pictures(indexed, split, root):
    store, found = local_store(root), indexed.splits[split]
    return {store.read(*found.span(i)) for i in range(len(found))}


def photos(count, size):
    """Of one length, as uncompressed pictures are."""
    chance = random.Random(0)
    return {f"train/c{i % 2}/p{i // 4}_{i}.jpg": chance.randbytes(size) for i in range(count)}


def copied(files):
    return {name.replace(".jpg", " (1).jpg"): data for name, data in files.items()}


@pytest.mark.parametrize("size", [300, 20_000])
@pytest.mark.parametrize("train", ["train", "train.txt", "train.tar", "train.tgz"])
def test_no_picture_is_on_both_sides_under_two_names(root, index, train, size):
    files = photos(60, size) | copied(photos(60, size))
    write_files(root, files | {"train.txt": "\n".join(f"{name},{name[6:8]}" for name in files)})
    write_tar(root / "train.tar", files)
    write_tar(root / "train.tgz", files, compression="gz")
    indexed = index(train=train, val_fraction=0.3)
    trained, held = (pictures(indexed, split, root) for split in ("train", "val"))
    assert not trained & held
    assert len(trained | held) == 60 and len(held) > 10
    left_out = len(files) - sum(map(len, indexed.splits.values()))
    assert indexed.notes[1].startswith(f"Left out {left_out} duplicates")


def test_added_copies_displace_no_sample(root, index):
    write_files(root, photos(60, 300))
    before = index(val_fraction=0.3)
    write_files(root, copied(photos(60, 300)))
    after = index(val_fraction=0.3)
    for split in ("train", "val"):
        assert keys(before, split) < keys(after, split)
        assert pictures(before, split, root) == pictures(after, split, root)


def test_copies_in_other_groups_tear_no_group(root, index):
    files = photos(60, 300)
    write_files(
        root, files | {f"train/c0/p{i % 15}_x{i}.jpg": it for i, it in enumerate(files.values())}
    )
    indexed = index(val_fraction=0.3, group_by=r"p\d+")
    train, val = ({key[9:].split("_")[0] for key in keys(indexed, it)} for it in ("train", "val"))
    assert not train & val
    assert not pictures(indexed, "train", root) & pictures(indexed, "val", root)


def test_pictures_that_differ_in_one_byte_are_no_copies(root, index):
    write_files(
        root, {f"train/c/{i}.bmp": bytes(1000) + bytes([i]) + bytes(19_000) for i in range(40)}
    )
    assert sum(map(len, index(val_fraction=0.3).splits.values())) == 40


@pytest.mark.parametrize("fraction", [0.01, 0.5, 0.9])
def test_leaving_out_copies_empties_no_side(root, index, fraction):
    write_files(root, {f"train/c/{'x' * i}.jpg": str(i % 2) for i in range(1, 9)})
    indexed = index(val_fraction=fraction)
    assert sorted([*pictures(indexed, "train", root), *pictures(indexed, "val", root)]) == [
        b"0",
        b"1",
    ]


def test_copies_of_one_picture_cannot_be_split(root, index):
    write_files(root, {f"train/c/{i}.jpg": "same" for i in range(9)})
    with pytest.raises(InputError, match="copies of one picture"):
        index()


def test_a_validation_split_of_ones_own_keeps_its_copies(root, index):
    write_files(root, {f"{split}/c/{i}.jpg": "same" for split in ("train", "val") for i in (0, 1)})
    assert [len(split) for split in index().splits.values()] == [2, 2]


def test_only_equal_lengths_are_read_and_only_once_for_all_hosts(root, cache, tmp_path):
    def fetched(cache, **options):
        store = local_store(root)
        index_dataset(store, DatasetConfig(), "files", cache, **options)
        return store.counters()["fetched_bytes"]

    write_files(root, {f"train/c/{i}.jpg": bytes(i + 1) for i in range(60)})
    assert fetched(cache) == 0
    write_files(root, photos(60, 20_000))
    assert 0 < fetched(cache, publish=True) <= 60 * 256
    assert fetched(cache) == fetched(tmp_path / "another host") == 0
