"""The indexer for labelled texts in tables."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from expkit.config.dataset import DatasetConfig
from expkit.config.schema import Config
from expkit.data.index import Index
from expkit.data.indexing import SPLITS, Indexed, index_dataset
from expkit.data.indexing.keeping import Source, fingerprint
from expkit.data.indexing.names import composed
from expkit.data.text.files import TABLE_FORMATS, as_before, origin_of, split_files
from expkit.data.text.inputs import index_texts, text_columns
from expkit.data.text.reading import read_table
from expkit.data.text.records import Text, check_room, kept_of, write_records
from expkit.data.text.vocabulary import MODEL, vocabulary_of
from expkit.errors import InputError
from expkit.storage.converted import TOKENS, hold, make_room
from expkit.storage.objects import Entry
from expkit.storage.opening import cache_dir
from expkit.storage.store import Store
from expkit.strings import hashes

SHOWN = 3
_GROWTH = 3  # about how many bytes of records a byte of text gives
_WHOLE = re.compile(r"(-?\d+)\.0*")


def splits(
    store: Store, config: Config, wanted: Sequence[str], publish: bool, kept: Sequence[Index] = ()
) -> Indexed:
    """`kept` are the indexes of a run that is resumed."""
    dataset, cache = config.dataset, cache_dir(config.storage).absolute()
    vocabulary, length = vocabulary_of(config, causal=False), dataset.max_length
    check_room(vocabulary, length, pair=len(text_columns(dataset)) > 1)
    columns = [dataset.text_column, dataset.label_column, dataset.group_by, dataset.header]
    how = [vocabulary.digest, vocabulary.assets.get(MODEL, b"").hex(), length, dataset.encoding]

    def find(split: str) -> Source | None:
        if not (
            entries := as_before(split_files(store, dataset, split, TABLE_FORMATS), split, kept)
        ):
            return None
        name, key = getattr(dataset, split), fingerprint("records", split, entries, columns, how)
        path = cache / TOKENS / fingerprint(store.identity, key) / f"{split}.records"
        hold(cache, [path])

        def build() -> Index:
            make_room(cache, _GROWTH * sum(entry.size for entry in entries))
            texts = _texts(store, dataset, entries, grouped=split == "train")
            index, cut, empty = write_records(texts, path, vocabulary, length)
            if empty == len(index):
                raise InputError(
                    f"{store.url_of(entries[0].name)} has no text in the column "
                    f"{dataset.text_column}. Check the file, and dataset.text_column."
                )
            note = (
                f"{cut:,} of the {len(index):,} texts of {split} ({cut / len(index):.1%}) are cut "
                f"at dataset.max_length={length} tokens."
            )
            note += f" {empty:,} are empty." * bool(empty)
            return replace(index, notes=(note,), assets={**index.assets, **origin_of(entries)})

        return Source(name, key, build)

    by_key = replace(dataset, group_by=dataset.group_by and "^[^/]+")
    indexed = index_dataset(store, by_key, "files", cache, wanted=wanted, find=find)
    indexed.notes.extend(_overlaps(store, indexed.splits))
    if publish:
        indexed.notes.append("Tables are quick to tokenise, so each host keeps its own copy.")
    return indexed


def again(store: Store, config: Config, kept: dict[str, Index]) -> dict[str, Index]:
    return splits(store, config, SPLITS, False, list(kept.values())).splits


def inputs(store: Store, config: Config, names: list[str]) -> Index:
    return index_texts(store, config, names, prompts=False)


def _texts(
    store: Store, dataset: DatasetConfig, entries: list[Entry], grouped: bool
) -> Iterator[Text]:
    wanted = text_columns(dataset)
    count = len(wanted)
    if group := dataset.group_by if grouped else None:
        wanted.append(("group_by", int(group) if group.isdigit() else group))
    wanted.append(("label_column", dataset.label_column))
    spellings: dict[str, str] = {}
    for entry in entries:
        table = read_table(store, entry.name, dataset, wanted)
        if table.places[-1] in table.places[:count]:
            raise InputError("dataset.text_column and dataset.label_column are the same column.")
        for number, cells in table.rows:
            *parts, label = (cells[place] for place in table.places)
            if not label:
                raise InputError(
                    f"{table.where}, {table.unit} {number}: `{parts[0][:60]}` has no label. "
                    "Give it one, or delete the row."
                )
            label = whole[1] if (whole := _WHOLE.fullmatch(label)) else composed(label)
            loose = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
            if spellings.setdefault(loose, label) != label:
                raise InputError(
                    f"{table.where}, {table.unit} {number}: the label `{label}` is "
                    f"`{spellings[loose]}` in an earlier row. Spell a class in one way."
                )
            texts = parts[:count]
            yield Text(texts, label, parts[count] if group else None, " | ".join(texts)[:80])


def _overlaps(store: Store, splits: dict[str, Index]) -> Iterator[str]:
    if "train" not in splits:
        return
    contents = {name: hashes(key[-16:] for key in it.keys) for name, it in splits.items()}
    for split in (name for name in splits if name != "train"):
        index, shared = splits[split], np.flatnonzero(np.isin(contents[split], contents["train"]))
        if len(shared):
            shown = ", ".join(f"`{kept_of(index, store, i)}`" for i in shared[:SHOWN])
            yield (
                f"{len(shared):,} of the {len(index):,} texts of {split} are also in train, which "
                f"flatters its scores: {' '.join(shown.split())}{', ...' * (len(shared) > SHOWN)}"
            )
