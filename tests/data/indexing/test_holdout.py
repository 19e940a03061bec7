import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from expkit.data.index import Index
from expkit.data.indexing.holdout import hold_out
from expkit.errors import InputError
from expkit.storage.objects import Entry, Listing
from samples import class_folders, write_files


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
