"""A data set without a `train` folder, whose class folders are at its top."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from expkit.data.index import Index
from expkit.data.indexing.folders import folder_source
from expkit.data.indexing.keeping import Source, fingerprint
from expkit.data.indexing.names import examples, is_picture
from expkit.errors import InputError
from expkit.storage.store import Store

_SPLIT = re.compile(
    r"(?<![a-z])(?:train(?:ing|val)?|val(?:id(?:ation)?)?|dev|test(?:ing)?|eval(?:uation)?|holdout)"
    r"(?:s|set|data|images)?(?![a-z])",
    re.IGNORECASE,
)
_PART = re.compile(
    r"(?:(?:jpe?g|png)?images?|imgs?|masks?|labels?|annotations?|segmentations?|thumb(?:nail)?s|"
    r"outputs)",
    re.IGNORECASE,
)


def top_source(store: Store, top: Sequence[str], apart_from: Sequence[str]) -> Source | None:
    """None unless several folders are among the names at the `top`. Refuses to guess."""
    top = [name for name in top if name.rstrip("/") not in apart_from]
    if splits := [name for name in top if _SPLIT.search(name) and not is_picture(name)]:
        train = min(splits, key=lambda name: "train" not in name.lower()).rstrip("/")
        example = f", as in 'dataset.train={train}'" * ("train" in train.lower())
        remedy = f"Name the splits with dataset.train and dataset.val{example}"
        raise _unclear(store, f"{examples(splits)} may be its splits", remedy)
    if sum(name.endswith("/") for name in top) < 2:
        return None
    if (source := folder_source(store, "", apart_from=apart_from)) is None:
        return None

    def build() -> Index:
        index = source.build()
        if doubt := _doubt(index):
            raise _unclear(
                store, doubt, "Set dataset.train to the folder of classes, or a list file"
            )
        note = (
            f"There is no train folder, so the {len(index.classes):,} folders at the top are the "
            f"classes ({examples(index.classes)})."
        )
        return replace(index, notes=(note, *index.notes))

    return Source(source.name, fingerprint("top", source.fingerprint), build)


def _doubt(index: Index) -> str | None:
    if not index.classes:
        return "most of its pictures are in no folder"
    if len(index.classes) == 1:
        return f"all its pictures are in {index.classes[0]}/"
    if parts := [name for name in index.classes if _PART.fullmatch(name)]:
        return f"{parts[0]}/ seems to be no class"
    # In 2023/cat and 2024/cat, either level may be the class.
    places = Counter(tuple(key.split("/", 2)[:-1]) for key in index.keys)
    inner = defaultdict(list)
    for place in (place for place in places if len(place) == 2):
        inner[place[1]].append(place)
    repeated = [place for same in inner.values() if len(same) > 1 for place in same]
    if 2 * sum(places[place] for place in repeated) > len(index):
        return f"the classes may be the inner folders of {examples([*map('/'.join, repeated)])}"
    return None


def _unclear(store: Store, doubt: str, remedy: str) -> InputError:
    return InputError(
        f"{store.url} has no train folder, and {doubt}.\n{remedy}; or add 'dataset.train=.' to "
        "take the folders at the top as the classes."
    )
