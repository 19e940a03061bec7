"""A validation split for data that has none."""

import re
from dataclasses import replace

import numpy as np

from expkit.data.index import UNLABELLED, Index
from expkit.data.indexing.copies import copies_across
from expkit.data.indexing.names import examples
from expkit.errors import InputError, count
from expkit.storage.store import Store
from expkit.strings import hashes


def hold_out(
    index: Index, fraction: float, group_by: str | None, pictures: Store | None = None
) -> dict[str, Index]:
    """`train` and `val`. A sample's side depends on its key alone, so additions never move it.

    Given the store of the `pictures`, no picture is on both sides under different keys.
    """
    draws, notes = _draws(index, group_by)
    held = draws < np.uint64(fraction * 2.0**64)
    if draws.min() == draws.max():
        raise _indivisible("one group" if group_by else "one sample")
    if not held.any():  # so few samples that chance left a side empty
        held = draws == draws.min()
    elif held.all():
        held = draws != draws.max()
    kept = np.ones(len(index), bool)
    if pictures and (strays := _strays(index, held, copies_across(pictures, index, held))):
        kept[list(strays)] = False
        copy, original = min(strays.items())
        notes.append(
            f"Left out {count(len(strays), 'duplicate')} that would have crossed the hold-out, "
            f"such as {index.describe(copy)}, a copy of {index.describe(original)}."
        )
    train, val = index.take(np.flatnonzero(kept & ~held)), index.take(np.flatnonzero(kept & held))
    notes.insert(
        0,
        f"There is no validation split, so {len(val):,} of {len(index):,} samples are held out "
        f"(dataset.val_fraction={fraction}{', in whole groups' if group_by else ''}).",
    )
    if lost := [
        index.classes[i] for i in np.setdiff1d(val.labels, train.labels) if i != UNLABELLED
    ]:
        notes.append(f"That leaves no training samples of {examples(lost)}.")
    told = (*index.notes, *notes)
    return {"train": replace(train, notes=told), "val": replace(val, notes=told)}


def _strays(index: Index, held: np.ndarray, sets: list[list[int]]) -> dict[int, int]:
    """The copies that are not on their original's side, each with that original.

    They are left out, since moving them would tear groups and let additions move samples.
    """
    strays: dict[int, int] = {}
    left = np.bincount(held).tolist()  # samples on each side
    # Copying lengthens a name, so a copy that is added later displaces nothing.
    for same in (sorted(it, key=lambda i: (len(index.keys[i]), index.keys[i])) for it in sets):
        ours = [i for i in same if held[i] == held[same[0]]]
        theirs = [i for i in same if held[i] != held[same[0]]]
        if len(theirs) == left[int(held[theirs[0]])]:  # all that is left of that side
            ours, theirs = theirs, ours
        side = int(held[theirs[0]])
        left[side] -= len(theirs)
        if not left[side]:
            raise _indivisible(f"copies of one picture, such as {index.describe(same[0])}")
        strays |= dict.fromkeys(theirs, ours[0])
    return strays


def _indivisible(what: str) -> InputError:
    return InputError(
        f"There is no validation split, and nothing can be held out of {what}. Add one, or set "
        "dataset.val_fraction=0."
    )


def _draws(index: Index, group_by: str | None) -> tuple[np.ndarray, list[str]]:
    if not group_by:
        return hashes(index.keys), []
    try:
        pattern = re.compile(group_by)
    except re.error as error:
        raise InputError(
            f"dataset.group_by={group_by} is no regular expression: {error}."
        ) from None
    loners = 0

    def group(key: str) -> str:
        nonlocal loners
        if match := pattern.search(key):
            return "/".join(match.groups("")) if pattern.groups else match[0]
        loners += 1
        return key

    draws = hashes(map(group, index.keys))
    if loners == len(index):
        raise InputError(
            f"dataset.group_by={group_by} matches no key. Keys look like {index.keys[0]}; "
            "give a regular expression for the part that a group shares."
        )
    if loners:
        return draws, [f"{loners:,} keys don't match dataset.group_by; each is a group of its own."]
    return draws, []
