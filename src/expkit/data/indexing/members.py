"""A shard's members to its samples."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache
from operator import itemgetter

from expkit.data.indexing.names import PICTURES, is_clutter
from expkit.data.indexing.tar import BadTar, Member

LABEL_MEMBERS = ("cls", "cls2", "class", "label", "json")  # in order of preference
LABEL_FIELDS = ("label", "cls", "class", "label_id", "class_id", "category", "target")
MAX_LABEL_BYTES = 200
MAX_JSON_BYTES = 1 << 20


_PICTURE_RANKS = {extension: rank for rank, extension in enumerate(PICTURES)}
_LABEL_RANKS = {extension: rank for rank, extension in enumerate(LABEL_MEMBERS)}

# Plain tuples, which the garbage collector stops visiting: a shard may have millions.
Sample = tuple[str, int, int, str | None]  # key, offset, size, label
Pictures = dict[str, tuple[tuple[int, str, int, int], ...]]  # by stem: rank, name, offset, size
Labels = dict[str, tuple[int, str]]  # by stem, the one of the best rank


class Grouper:
    """Members need not be neighbours. A name that comes again starts new samples."""

    def __init__(self, read: Callable[[int, int], bytes]) -> None:
        self.other: str | None = None  # a member that is no picture
        self.orphans: list[str] = []  # keys with a label but no picture
        self._read = read

    def samples(self, members: Iterable[Member]) -> list[Sample]:
        samples: list[Sample] = []
        seen: dict[str, tuple[int, int]] = {}  # offset and size, by name
        texts: dict[int, str | None] = {}  # labels, by their member's offset
        pictures: Pictures = {}
        labels: Labels = {}
        for name, offset, size, link in members:
            if is_clutter(name):
                continue
            stem, _, extension = name.rpartition(".")
            extension = extension.lower()
            if not (pictured := extension in _PICTURE_RANKS):
                self.other = self.other or name
                if extension not in _LABEL_RANKS:
                    continue
            if link is not None:
                if link == name or link not in seen:
                    continue
                offset, size = seen[link]
            elif extension == "json":
                texts[offset] = (
                    _in_json(self._read(offset, size)) if size <= MAX_JSON_BYTES else None
                )
            elif not pictured:
                texts[offset] = _line(self._read(offset, size)) if size <= MAX_LABEL_BYTES else None
                if texts[offset] is None:
                    raise BadTar(f"has a label that is no short line of text, in {name}")
            if name in seen:
                samples += self._paired(pictures, labels)
                seen, pictures, labels = {}, {}, {}
            seen[name] = offset, size
            if pictured:
                picture = _PICTURE_RANKS[extension], name, offset, size
                pictures[stem] = (*pictures[stem], picture) if stem in pictures else (picture,)
            elif text := texts.get(offset):
                ranked = (_LABEL_RANKS[extension], text)
                if stem not in labels or ranked < labels[stem]:
                    labels[stem] = ranked
        samples += self._paired(pictures, labels)
        return sorted(samples, key=itemgetter(1))

    def _paired(self, pictures: Pictures, labels: Labels) -> Iterator[Sample]:
        _shorten_keys(labels, pictures)
        taken = set()
        for stem, found in pictures.items():
            if not labels and "/" in stem:  # a tar of folders: every picture is a sample
                for _, name, offset, size in found:
                    yield stem if len(found) == 1 else name, offset, size, None
                continue
            key = stem
            if stem not in labels and "." in stem:
                key = next((s for s in _shorter(stem) if s in labels or s in pictures), stem)
            if key not in taken and (key == stem or key not in pictures):
                taken.add(key)
                _, _, offset, size = found[0] if len(found) == 1 else min(found, key=itemgetter(0))
                yield key, offset, size, labels[key][1] if key in labels else None
        self.orphans += [key for key in labels if key not in taken]


@lru_cache(1 << 15)  # a shard spells few labels, many times each
def _line(data: bytes) -> str | None:
    text = data.decode("utf-8-sig", "replace").strip()
    return text if text.isprintable() and "\ufffd" not in text else None


def _in_json(data: bytes) -> str | None:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    if isinstance(value, dict):
        value = next((value[field] for field in LABEL_FIELDS if field in value), None)
    return str(value) if isinstance(value, str | int | float) else None


def _shorten_keys(labels: Labels, pictures: Collection[str]) -> None:
    """Lets `7.target.cls` label `7.input.jpg`, since WebDataset's keys end at the first dot."""
    dotted = [stem for stem in labels if stem not in pictures and any(_shorter(stem))]
    if dotted:
        claimed = {key for stem in pictures for key in _shorter(stem)}
        bases = Counter([stem, *_shorter(stem)][-1] for stem in labels)
        for stem in dotted:
            if stem not in claimed and bases[base := [*_shorter(stem)][-1]] == 1:
                labels[base] = labels.pop(stem)


def _shorter(stem: str) -> Iterator[str]:
    """`a/b.c.d` gives `a/b.c`, then `a/b`."""
    while (dot := stem.rfind(".")) > stem.rfind("/"):
        stem = stem[:dot]
        yield stem
