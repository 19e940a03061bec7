"""A validation split for data that has none."""

import re
from dataclasses import replace

import numpy as np

from expkit.data.index import UNLABELLED, Index
from expkit.data.indexing.names import examples
from expkit.errors import InputError
from expkit.strings import hashes


def hold_out(index: Index, fraction: float, group_by: str | None) -> dict[str, Index]:
    """`train` and `val`. A sample's side depends on its key alone, so additions never move it."""
    draws, notes = _draws(index, group_by)
    held = draws < np.uint64(fraction * 2.0**64)
    if draws.min() == draws.max():
        raise InputError(
            f"There is no validation split, and nothing can be held out of one "
            f"{'group' if group_by else 'sample'}. Add one, or set dataset.val_fraction=0."
        )
    if not held.any():  # so few samples that chance left a side empty
        held = draws == draws.min()
    elif held.all():
        held = draws != draws.max()
    train, val = index.take(np.flatnonzero(~held)), index.take(np.flatnonzero(held))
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
