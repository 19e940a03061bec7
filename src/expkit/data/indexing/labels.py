"""From labels as the data spells them to one list of classes for all splits."""

import re
from array import array
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from expkit.data.index import UNLABELLED, Index
from expkit.data.indexing.names import composed, examples
from expkit.errors import InputError

MAX_SPARSE_ID = (
    100_000  # past this, numbers that are mostly unused are names, such as product codes
)

_NUMBER = re.compile(r"([0-9]{1,18})(?:\.0*)?")
_NO_LABEL = {"", "-1", "-1.0"}
_SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}


@dataclass(frozen=True)
class Classes:
    names: list[str]
    places: dict[str, list[int]]  # for each split, where its own classes are in `names`
    notes: list[str]


def encode(texts: Iterable[str | None]) -> tuple[np.ndarray, list[str]]:
    """Each text's place among the distinct ones, and those, sorted."""
    seen: dict[str | None, int] = {}
    firsts = array("i", (seen.setdefault(text, len(seen)) for text in texts))
    names = [composed(text or "") for text in seen]
    classes = sorted(set(names) - _NO_LABEL)
    places = {name: place for place, name in enumerate(classes)}
    order = np.array([places.get(name, UNLABELLED) for name in names], np.int32)
    return order[np.frombuffer(firsts, np.int32)], classes


def unify(splits: dict[str, Index], num_classes: int | None) -> Classes:
    """The classes are those of `train`, or without it those of all the splits."""
    for split, index in splits.items():
        _refuse_splits_as_classes(split, index)
    train = splits.get("train")
    if train is not None and train.classes:
        known = train.classes
    else:
        known = sorted({name for index in splits.values() for name in index.classes})
    numbers = _numbers(known)
    if numbers and max(numbers) < max(MAX_SPARSE_ID, 10 * len(numbers), num_classes or 0):
        classes = _numbered(splits, set(numbers), num_classes)
    else:
        classes = _named(splits, known, by_position=not numbers)
    if num_classes is not None and num_classes < len(classes.names):
        raise InputError(
            f"dataset.num_classes={num_classes}, but the labels run from {classes.names[0]} to "
            f"{classes.names[-1]}, which takes {len(classes.names)}. Raise it, or leave it out."
        )
    return classes


def _numbered(splits: dict[str, Index], used: set[int], num_classes: int | None) -> Classes:
    places = {}
    for split, index in splits.items():
        numbers = [_number(name) for name in index.classes]
        _refuse_unknown(
            split,
            [
                name
                for name, number in zip(index.classes, numbers, strict=True)
                if number is None or not (number in used or number < (num_classes or 0))
            ],
        )
        places[split] = [number for number in numbers if number is not None]
    count = 1 + max(max(own, default=0) for own in places.values())
    notes = []
    if num_classes is None and (unused := [str(n) for n in range(count) if n not in used]):
        notes.append(
            f"Numeric labels are class ids, so there are {count:,} classes, of which "
            f"{len(unused):,} have no samples ({examples(unused)})."
        )
    return Classes([str(number) for number in range(count)], places, notes)


def _named(splits: dict[str, Index], names: list[str], by_position: bool) -> Classes:
    known = {name: place for place, name in enumerate(names)}
    places, notes = {}, []
    for split, index in splits.items():
        unknown = [name for name in index.classes if name not in known]
        numbers = _numbers(index.classes)
        if unknown and by_position and numbers and _counts_from_zero(numbers, len(names)):
            places[split] = numbers
            notes.append(
                f"The labels of {split} are numbers, taken as places in the sorted class names "
                f"(0 is {names[0]})."
            )
        else:
            _refuse_unknown(split, unknown)
            places[split] = [known[name] for name in index.classes]
    return Classes(names, places, notes)


def _counts_from_zero(numbers: list[int], count: int) -> bool:
    return min(numbers) == 0 and max(numbers) < count


def _number(name: str) -> int | None:
    return int(match[1]) if (match := _NUMBER.fullmatch(name)) else None


def _numbers(names: list[str]) -> list[int]:
    """Empty unless all of them are numbers."""
    numbers = [number for name in names if (number := _number(name)) is not None]
    return numbers if len(numbers) == len(names) else []


def _refuse_unknown(split: str, unknown: list[str]) -> None:
    if unknown:
        raise InputError(
            f"{split} has classes that train lacks: {examples(unknown)}. Spell them as train "
            f"does, add training samples of them, or take them out of {split}."
        )


def _refuse_splits_as_classes(split: str, index: Index) -> None:
    names = {name.lower() for name in index.classes}
    if len(names) > 1 and names <= _SPLIT_NAMES:
        raise InputError(
            f"The classes of {split} would be {examples(index.classes)}, which are splits. Point "
            f"dataset.{split} at one of those folders; unpack them first if they are in a tar."
        )
