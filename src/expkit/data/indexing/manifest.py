"""What `expkit shard` records beside its shards: their classes, and whether all were written."""

import posixpath
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import chain

from expkit.data.indexing.names import examples, matching, search
from expkit.errors import InputError
from expkit.formats import Damaged, dump_record, load_record
from expkit.storage.objects import Entry
from expkit.storage.store import Store

NAME = "expkit-shards.json"
FORMAT = 1


@dataclass
class ShardSet:
    """What one `expkit shard` wrote into one folder."""

    complete: bool
    classes: list[str]
    sizes: dict[str, int | None]  # by file name; None until the set is complete


@dataclass
class _Manifest:
    sets: list[ShardSet]


def _read_sets(store: Store, folder: str) -> list[ShardSet]:
    name = posixpath.join(folder, NAME)
    if (data := store.get(name)) is None:
        return []
    try:
        return load_record(_Manifest, data, store.url_of(name), FORMAT).sets
    except Damaged as error:
        raise InputError(
            f"{store.url_of(name)} is damaged ({error.why}). Delete it and its shards, and run "
            "`expkit shard` again."
        ) from None


def _write_sets(store: Store, folder: str, sets: list[ShardSet]) -> None:
    store.write(posixpath.join(folder, NAME), dump_record(_Manifest(sets), FORMAT))


def recorded_classes(store: Store, pattern: str, shards: list[Entry]) -> list[str] | None:
    """The class names of these shards, if `expkit shard` wrote them. Refuses a part of a set."""
    sizes = {shard.name: shard.size for shard in shards}
    found = []
    for folder in sorted({posixpath.dirname(name) for name in sizes}):
        for one in _read_sets(store, folder):
            recorded = {posixpath.join(folder, name): size for name, size in one.sizes.items()}
            if not one.complete and not sizes.keys().isdisjoint(recorded):
                raise InputError(
                    f"`expkit shard` has not finished writing {store.url_of(folder)}. "
                    "Wait for it, or run it again."
                )
            if not any(sizes.get(name) == size for name, size in recorded.items()):
                continue
            if missing := [name for name in matching(pattern, list(recorded)) if name not in sizes]:
                raise InputError(
                    f"{store.url} lacks {len(missing):,} of the shards that {NAME} records "
                    f"({examples(missing)}). Finish copying them, run `expkit shard` again, or "
                    "name the ones you want with braces."
                )
            found.append(one.classes)
    if any(classes != found[0] for classes in found):
        raise InputError(
            f"{pattern} mixes shards that were written with different classes. Narrow the "
            "pattern, or run `expkit shard` once on all the pictures."
        )
    return found[0] if found else None


class Claim:
    """The manifests around a write: they mark the set as unfinished, and at last as whole."""

    def __init__(
        self,
        store: Store,
        patterns: dict[str, str],
        plans: Mapping[str, Collection[str]],
        classes: list[str],
    ) -> None:
        self.store, self.classes = store, classes
        self.planned = [name for plan in plans.values() for name in plan]
        # Old validation shards go even if no new ones come: train may now hold their samples.
        present = {
            split: search(store, pattern)
            for split, pattern in patterns.items()
            if split in plans or split == "val"
        }
        names = chain(self.planned, *present.values())
        self.sets = {f: _read_sets(store, f) for f in dict.fromkeys(map(posixpath.dirname, names))}
        recorded = {
            posixpath.join(folder, name): size
            for folder, sets in self.sets.items()
            for one in sets
            for name, size in one.sizes.items()
        }
        for split in plans:
            found = present[split].values()
            if theirs := [e.name for e in found if recorded.get(e.name, -1) not in (None, e.size)]:
                raise InputError(
                    f"{store.url} has shards that `expkit shard` didn't write, or that have "
                    f"changed since ({examples(theirs)}). Move them away, or choose another "
                    f"dataset.{split}_shards."
                )
        self.old = {name for split in present for name in matching(patterns[split], list(recorded))}
        self.stale = [
            entry.name
            for found in present.values()
            for entry in found.values()
            if recorded.get(entry.name, -1) in (None, entry.size) and entry.name not in self.planned
        ]

    def begin(self) -> None:
        self._record(dict.fromkeys([*self.planned, *self.stale]), complete=False)

    def finish(self, sizes: dict[str, int]) -> None:
        for name in self.stale:
            self.store.delete(name)
        self._record(sizes, complete=True)

    def _record(self, sizes: Mapping[str, int | None], complete: bool) -> None:
        # The folder of the training shards is the first to be marked and the last to be cleared.
        for folder in reversed(self.sets) if complete else self.sets:
            sets = [
                replace(one, sizes=_except(one.sizes, folder, self.old))
                for one in self.sets[folder]
            ]
            ours = {
                posixpath.basename(name): size
                for name, size in sizes.items()
                if posixpath.dirname(name) == folder
            }
            sets.append(ShardSet(complete, self.classes, ours))
            _write_sets(self.store, folder, [one for one in sets if one.sizes])


def _except(sizes: dict[str, int | None], folder: str, names: set[str]) -> dict[str, int | None]:
    return {name: size for name, size in sizes.items() if posixpath.join(folder, name) not in names}
