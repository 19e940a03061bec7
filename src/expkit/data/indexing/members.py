"""A shard's members to its samples."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

from expkit.data.indexing.names import PICTURES, is_clutter
from expkit.data.indexing.tar import BadTar, Member

LABEL_MEMBERS = ("cls", "cls2", "class", "label", "json")  # in order of preference
LABEL_FIELDS = ("label", "cls", "class", "label_id", "class_id", "category", "target")
MAX_LABEL_BYTES = 200
MAX_JSON_BYTES = 1 << 20


class Sample(NamedTuple):
    key: str
    offset: int
    size: int
    label: str | None


class Grouper:
    """Members need not be neighbours. A name that comes again starts new samples."""

    def __init__(self, read: Callable[[int, int], bytes]) -> None:
        self.other: str | None = None  # a member that is no picture
        self.orphans: list[str] = []  # keys with a label but no picture
        self._read = read
        self._seen: dict[str, Member] = {}
        self._texts: dict[int, str | None] = {}  # labels, by their member's offset

    def samples(self, members: Iterable[Member]) -> list[Sample]:
        samples: list[Sample] = []
        for member in members:
            name = member.name
            if is_clutter(name):
                continue
            extension = name.rpartition(".")[2].lower()
            if extension not in PICTURES:
                self.other = self.other or name
                if extension not in LABEL_MEMBERS:
                    continue
            if member.link is not None:
                if member.link == name or (target := self._seen.get(member.link)) is None:
                    continue
                member = target._replace(name=name)
            elif extension in LABEL_MEMBERS:
                self._texts[member.offset] = self._label(member, extension)
            if name in self._seen:
                samples += self._flush()
            self._seen[name] = member
        samples += self._flush()
        return sorted(samples, key=attrgetter("offset"))

    def _label(self, member: Member, extension: str) -> str | None:
        if extension != "json":
            data = self._read(member.offset, min(member.size, MAX_LABEL_BYTES + 1))
            text = data.decode("utf-8-sig", "replace").strip()
            if member.size > MAX_LABEL_BYTES or not text.isprintable() or "\ufffd" in text:
                raise BadTar(f"has a label that is no short line of text, in {member.name}")
            return text
        if member.size > MAX_JSON_BYTES:
            return None
        try:
            value = json.loads(self._read(member.offset, member.size))
        except (ValueError, RecursionError):
            return None
        if isinstance(value, dict):
            value = next((value[field] for field in LABEL_FIELDS if field in value), None)
        return str(value) if isinstance(value, str | int | float) else None

    def _flush(self) -> Iterator[Sample]:
        pictures: dict[str, list[Member]] = {}
        labels: dict[str, tuple[int, str]] = {}
        for name, member in self._seen.items():
            stem, _, extension = name.rpartition(".")
            if (extension := extension.lower()) in PICTURES:
                pictures.setdefault(stem, []).append(member)
            elif text := self._texts.get(member.offset):
                ranked = (LABEL_MEMBERS.index(extension), text)
                labels[stem] = min(labels.get(stem, ranked), ranked)
        self._seen = {}
        _shorten_keys(labels, pictures)
        taken = set()
        for stem, found in pictures.items():
            if not labels and "/" in stem:  # a tar of folders: every picture is a sample
                for member in found:
                    key = stem if len(found) == 1 else member.name
                    yield Sample(key, member.offset, member.size, None)
                continue
            key = stem
            if stem not in labels:
                key = next((s for s in _shorter(stem) if s in labels or s in pictures), stem)
            if key not in taken and (key == stem or key not in pictures):
                taken.add(key)
                best = min(found, key=lambda m: PICTURES.index(m.name[len(stem) + 1 :].lower()))
                yield Sample(key, best.offset, best.size, labels[key][1] if key in labels else None)
        self.orphans += [key for key in labels if key not in taken]


def _shorten_keys(labels: dict[str, tuple[int, str]], pictures: Collection[str]) -> None:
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
