"""The address and label of every sample of one split."""

import json
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from expkit.data.windows import Computed, Keys, Windows
from expkit.formats import Damaged, load_values
from expkit.storage.objects import Listing, Span
from expkit.strings import Strings

FORMAT = 1
HEADER = "index.json"
ASSET = "asset-"  # begins the name of each asset's file
UNLABELLED = -1
_FILE = re.compile(rf"\w{{1,50}}\.npy|{ASSET}[^/\0\ud800-\udfff]{{1,60}}")
INPUT = "input"  # in place of a split's name: what a trained model is used on


@dataclass(frozen=True, eq=False)
class Index:
    """Arrays only. An opened index is memory-mapped, so a host's processes share its pages."""

    keys: Strings
    objects: Listing
    object_ids: np.ndarray  # int32, per sample like the next three
    offsets: np.ndarray  # int64
    lengths: np.ndarray  # int64
    labels: np.ndarray  # int32: a place in `classes`, or UNLABELLED
    classes: list[str]
    packed: bool  # objects are shards, and samples are ordered by shard and offset
    local: bool = False  # some objects are this host's unpacked copies, named by absolute path
    notes: tuple[str, ...] = ()  # what the user should know about how it was made
    # Files that give the samples their meaning, such as a tokenizer. A run keeps them with it.
    assets: Mapping[str, bytes] = field(default_factory=dict)
    windows: Windows | None = None  # if set, the arrays above are worked out from it on demand

    @classmethod
    def of_files(
        cls, files: Listing, labels: np.ndarray, classes: list[str], notes: tuple[str, ...] = ()
    ) -> "Index":
        """Each file is one sample, and its name is the key."""
        ids = np.arange(len(files), dtype=np.int32)
        zeros = _zeros(len(files))
        return cls(files.names, files, ids, zeros, files.sizes, labels, classes, False, notes=notes)

    @classmethod
    def of_pictures(cls, files: Listing, notes: tuple[str, ...] = ()) -> "Index":
        """Like `of_files`, without labels."""
        return cls.of_files(files, np.full(len(files), UNLABELLED, np.int32), [], notes)

    @classmethod
    def of_windows(cls, files: Listing, windows: Windows, **rest: Any) -> "Index":
        count = len(windows)
        return cls(
            cast(Strings, Keys(windows)),
            files,
            cast(np.ndarray, Computed(count, windows.files)),
            cast(np.ndarray, Computed(count, windows.offsets)),
            np.broadcast_to(np.int64(windows.span_bytes), count),
            np.broadcast_to(np.int32(UNLABELLED), count),
            [],
            packed=False,
            windows=windows,
            **rest,
        )

    @classmethod
    def join(cls, parts: Sequence["Index"]) -> "Index":
        """The samples of all `parts`, in turn. Classes are matched by name, and sorted."""
        if len(parts) == 1 and parts[0].classes == sorted(parts[0].classes):
            return parts[0]
        classes = sorted({name for part in parts for name in part.classes})
        places = {name: place for place, name in enumerate(classes)}
        firsts = np.cumsum([0, *(len(part.objects) for part in parts[:-1])], dtype=np.int32)
        return cls(
            Strings.join([part.keys for part in parts]),
            Listing.join([part.objects for part in parts]),
            np.concatenate([p.object_ids + first for p, first in zip(parts, firsts, strict=True)]),
            np.concatenate([part.offsets for part in parts]),
            np.concatenate([part.lengths for part in parts]),
            np.concatenate([part.labels_as([places[c] for c in part.classes]) for part in parts]),
            classes,
            packed=True,
            local=any(part.local for part in parts),
            notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
            assets=parts[0].assets,
        )

    def unlabelled(self) -> "Index":
        return replace(self, labels=np.full(len(self), UNLABELLED, np.int32), classes=[])

    def labels_as(self, places: Sequence[int]) -> np.ndarray:
        """The labels, with class `i` renumbered as `places[i]`."""
        return np.array([*places, UNLABELLED], np.int32)[self.labels]

    def __len__(self) -> int:
        return len(self.labels)

    def span(self, i: int) -> Span:
        start = int(self.offsets[i])
        return Span(self.objects[self.object_ids[i]], start, start + int(self.lengths[i]))

    def describe(self, i: int) -> str:
        key, name = self.keys[i], self.objects.names[self.object_ids[i]]
        return key if key == name else f"{key} in {name}"

    def same_samples(self, other: "Index") -> bool:
        """Whether it holds what `other` does, wherever each has its objects."""
        if self.windows is not None or other.windows is not None:
            return self.windows == other.windows
        return np.array_equal(self.keys.text, other.keys.text) and all(
            np.array_equal(getattr(self, it), getattr(other, it)) for it in ("lengths", "labels")
        )

    def take(self, ids: np.ndarray) -> "Index":
        """The samples `ids`, in that order; ascending ids keep a packed index in shard order."""
        ids = np.asarray(ids, np.int64)
        if not self.packed:
            files = take_entries(self.objects, ids)
            return Index.of_files(files, self.labels[ids], self.classes, self.notes)
        return replace(
            self,
            keys=self.keys.take(ids),
            object_ids=self.object_ids[ids],
            offsets=self.offsets[ids],
            lengths=self.lengths[ids],
            labels=self.labels[ids],
        )

    def save(self, folder: Path | str) -> None:
        """Creates `folder`, whole or not at all. It must be absent or empty."""
        folder = Path(folder)
        arrays = {
            "names": self.objects.names.text,
            "name_bounds": self.objects.names.bounds,
            "sizes": self.objects.sizes,
            "versions": self.objects.versions,
        }
        if self.windows is None:  # saved for files too, so that processes share them
            arrays |= {"labels": self.labels, "object_ids": self.object_ids}
        if self.packed:  # for files, these follow from the others
            arrays |= {
                "keys": self.keys.text,
                "key_bounds": self.keys.bounds,
                "offsets": self.offsets,
                "lengths": self.lengths,
            }
        header: dict[str, Any] = {
            "format": FORMAT,
            "packed": self.packed,
            "local": self.local,
            "classes": self.classes,
            "notes": self.notes,
            "assets": sorted(self.assets),
            "windows": None if self.windows is None else asdict(self.windows),
        }
        draft = folder.with_name(f".{folder.name}.{uuid.uuid4().hex}")
        draft.mkdir(parents=True)
        try:
            for name, values in arrays.items():
                np.save(draft / f"{name}.npy", values, allow_pickle=False)
            for name, data in self.assets.items():
                (draft / f"{ASSET}{name}").write_bytes(data)
            header["files"] = sorted(path.name for path in draft.iterdir())
            (draft / HEADER).write_text(json.dumps(header | {"checksum": _checksum(draft, header)}))
            os.rename(draft, folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    @classmethod
    def open(cls, folder: Path | str, *, verify: bool = False, where: str = "") -> "Index":
        """With `verify`, every byte is read and checked. `where` names a copy's original."""
        folder, where = Path(folder), f"The index in {where or folder}"
        try:
            header = load_values((folder / HEADER).read_bytes(), where, FORMAT)
            if verify and header.pop("checksum") != _checksum(folder, header):
                raise ValueError("its content has changed since it was written")
            return cls._open(folder, header)
        except Damaged:
            raise
        except OSError as error:
            raise Damaged(where, f"{Path(error.filename or '').name}: {error.strerror}") from None
        except (EOFError, ValueError, KeyError, TypeError) as error:
            raise Damaged(where, error) from None

    @classmethod
    def _open(cls, folder: Path, header: dict[str, Any]) -> "Index":
        def load(name: str) -> np.ndarray:
            # A plain view of the map: np.memmap's own indexing is several times slower.
            return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r", allow_pickle=False))

        names = Strings(load("names"), load("name_bounds"))
        objects = Listing(names, load("sizes"), load("versions"))
        rest = {
            "local": header["local"],
            "notes": tuple(header["notes"]),
            "assets": {it: (folder / f"{ASSET}{it}").read_bytes() for it in header["assets"]},
        }
        if header["windows"]:
            return cls.of_windows(objects, Windows(**header["windows"]), **rest)
        packed = header["packed"]
        return cls(
            Strings(load("keys"), load("key_bounds")) if packed else names,
            objects,
            load("object_ids"),
            load("offsets") if packed else _zeros(len(objects)),
            load("lengths") if packed else objects.sizes,
            load("labels"),
            header["classes"],
            packed,
            **rest,
        )


def files_of(header: bytes, where: str) -> list[str]:
    """Those beside an index's header. Not every storage can list a folder."""
    where = f"The index in {where}"
    names = load_values(header, where, FORMAT).get("files")
    if not isinstance(names, list) or not all(_FILE.fullmatch(str(it)) for it in names):
        raise Damaged(where, "its list of files is wrong")
    return names


def _checksum(folder: Path, header: dict[str, Any]) -> int:
    checksum = zlib.crc32(json.dumps(header).encode())
    for name in header["files"]:
        with (folder / name).open("rb") as file:
            while data := file.read(1 << 20):
                checksum = zlib.crc32(data, checksum)
    return checksum


def _zeros(count: int) -> np.ndarray:
    return np.broadcast_to(np.int64(0), count)  # takes no memory


def take_entries(listing: Listing, ids: np.ndarray) -> Listing:
    return Listing(listing.names.take(ids), listing.sizes[ids], listing.versions[ids])
