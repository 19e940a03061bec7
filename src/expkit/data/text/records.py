"""Short texts, tokenised once into one file of records.

A record is int32s (the count of tokens, whether the text was cut, the tokens, their segments), then
JSON (the cells that `predict` repeats, or the text itself), and last a CRC-32 of all that.
"""

import hashlib
import json
import os
import zlib
from array import array
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from expkit.data.index import UNLABELLED, Index
from expkit.data.indexing.keeping import making
from expkit.data.text.vocabulary import Vocabulary
from expkit.data.token_blocks import WrongSum
from expkit.errors import InputError
from expkit.progress import progress
from expkit.storage.objects import Entry, Listing
from expkit.storage.store import Store
from expkit.strings import Strings

COLUMNS = "columns.json"  # an asset of the inputs' index: the headings of their cells
_AT_ONCE = 1024


class Text(NamedTuple):
    parts: Sequence[str]  # one, or a pair
    label: str  # empty where there is none
    group: str | None
    kept: Any  # for the record's JSON


def write_records(
    texts: Iterable[Text], path: Path, vocabulary: Vocabulary, length: int, prompts: bool = False
) -> tuple[Index, int, int]:
    """The index, and how many texts were cut and empty.

    A prompt keeps its end, and gets no special token.
    """
    tokenizer, texts = vocabulary.tokenizer, iter(texts)
    tokenizer.enable_truncation(length, direction="left" if prompts else "right")
    keys, labels, ends = [], array("i"), array("q", [0])
    seen, cut, empty = {"": 0}, 0, 0
    draft = path.with_suffix(".draft")
    with making(path), progress("Tokenising") as advance:
        with draft.open("wb") as file:
            while some := list(islice(texts, _AT_ONCE)):
                parts = [it.parts[0] if len(it.parts) == 1 else tuple(it.parts) for it in some]
                encodings = tokenizer.encode_batch_fast(parts, add_special_tokens=not prompts)
                for text, encoding in zip(some, encodings, strict=True):
                    long = bool(encoding.overflowing)
                    numbers = [len(encoding), long, *encoding.ids, *encoding.type_ids]
                    record = np.array(numbers, "<i4").tobytes() + json.dumps(text.kept).encode()
                    file.write(record + _sum(record))
                    ends.append(file.tell())
                    keys.append(_key(text))
                    labels.append(seen.setdefault(text.label, len(seen)))
                    cut += long
                    empty += not any(text.parts)
                advance(len(some))
        os.utime(draft, ns=(0, 0))  # a copy that is made again has the same version
        os.replace(draft, path)
    classes = sorted(seen.keys() - {""})
    places = {name: place for place, name in enumerate(classes)}
    order = np.array([places.get(name, UNLABELLED) for name in seen], np.int32)
    bounds = np.frombuffer(ends, np.int64)
    index = Index(
        Strings.of(keys),
        Listing.of([Entry(str(path), ends[-1], 0)]),
        np.zeros(len(keys), np.int32),
        bounds[:-1],
        np.diff(bounds),
        order[np.frombuffer(labels, np.int32)],
        classes,
        packed=True,
        local=True,
        assets=vocabulary.assets,
    )
    return index, cut, empty


def check_room(vocabulary: Vocabulary, length: int, pair: bool) -> None:
    least = vocabulary.tokenizer.num_special_tokens_to_add(pair) + 1 + pair
    if length < least:
        raise InputError(f"dataset.max_length={length} leaves no room; give {least} or more.")


def _key(text: Text) -> str:
    """The same for texts that differ only in letter case and spacing, in whatever file."""
    own = _digest("\t".join(" ".join(part.casefold().split()) for part in text.parts))
    if text.group is None:
        return own
    return f"{_digest(text.group) if text.group else own}/{own}"


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


def _sum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")


def _numbers(record: bytes | memoryview) -> np.ndarray:
    if _sum(record[:-4]) != bytes(record[-4:]):
        raise WrongSum
    return np.frombuffer(record, "<i4", 2 + 2 * int.from_bytes(record[:4], "little"))


def kept_of(index: Index, store: Store, i: int) -> Any:
    record = store.read(*index.span(i))
    try:
        return json.loads(record[_numbers(record).nbytes : -4])
    except WrongSum as error:
        raise error.at(index.span(i).entry.name) from None


def input_columns(index: Index, store: Store, ids: np.ndarray) -> dict[str, list[Any]]:
    rows = [kept_of(index, store, i) for i in ids.tolist()]
    return {name: [it.get(name, "") for it in rows] for name in json.loads(index.assets[COLUMNS])}


class RecordView:
    """Pads each batch only as far as its own longest text."""

    def __init__(self, padding: int, most: int) -> None:
        self._padding, self._most = padding, most

    def decode(self, data: bytes | memoryview) -> np.ndarray:
        return _numbers(data)

    def collate(
        self, items: Sequence[np.ndarray | None], rng: Callable[[int], np.random.Generator]
    ) -> dict[str, np.ndarray]:
        counts = np.array([0 if item is None else item[0] for item in items], np.int64)
        # Kernels are prepared for each shape, and are quickest on multiples of 8.
        width = min(-(-max(counts.max(), 1) // 8) * 8, self._most)
        tokens = np.full((len(items), width), self._padding, np.int64)
        segments, cut = np.zeros_like(tokens), np.zeros(len(items), np.float32)
        for slot, (item, count) in enumerate(zip(items, counts, strict=True)):
            if item is not None:
                cut[slot] = item[1]
                tokens[slot, :count], segments[slot, :count] = item[2:].reshape(2, count)
        # An empty slot attends to one token, since attending to none gives NaN.
        mask = (np.arange(width) < np.maximum(counts, 1)[:, None]).astype(np.int64)
        return {"tokens": tokens, "segments": segments, "mask": mask, "counts": counts, "cut": cut}
