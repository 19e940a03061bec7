"""The indexer for a language model's text."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path

from expkit.config.schema import Config
from expkit.data.index import Index
from expkit.data.indexing import SPLITS, Indexed
from expkit.data.indexing.keeping import fingerprint, keep, keep_value
from expkit.data.indexing.names import OWN_FOLDER
from expkit.data.text.files import PLAIN, TABLE_FORMATS, as_before, origin_of, split_files
from expkit.data.text.inputs import index_texts
from expkit.data.text.token_files import Written, pieces_of, token_width, tokenise, written_at
from expkit.data.text.vocabulary import MODEL, Vocabulary, vocabulary_of
from expkit.data.windows import Windows
from expkit.errors import InputError
from expkit.storage.converted import TOKENS, hold, make_room
from expkit.storage.listing import THREADS
from expkit.storage.objects import Entry, Listing
from expkit.storage.opening import cache_dir
from expkit.storage.store import Store

PART_BYTES = 1 << 27  # smaller text files share a token file, so that windows may span them
PUBLISHED = f"{OWN_FOLDER}/tokens"

TokenFile = tuple[Entry, Written]
Tokens = tuple[Listing, Windows]


def splits(
    store: Store, config: Config, wanted: Sequence[str], publish: bool, kept: Sequence[Index] = ()
) -> Indexed:
    corpus, fraction = _Corpus(store, config, publish, kept), config.dataset.val_fraction
    found = {split: corpus.tokens(split) for split in wanted if corpus.files(split)}
    result = Indexed({}, {}, [])
    if fraction and {"train", "val"} & set(wanted) and not corpus.files("val"):
        files, whole = found.get("train") or corpus.tokens("train")
        train, val = whole.cut(int(whole.tokens * (1 - fraction)))
        found |= {"train": (files, train), "val": (files, val)}
        result.notes.append(
            f"There is no validation split, so the last {val.tokens:,} of {whole.tokens:,} tokens "
            f"are held out (dataset.val_fraction={fraction})."
        )
    for split in (it for it in SPLITS if it in wanted and it in found):
        result.splits[split], result.folders[split] = corpus.index(split, *found[split])
        if split != "train" and "train" in wanted:
            both = set(corpus.files(split)) & set(corpus.files("train"))
            if both:
                raise InputError(
                    f"{min(both).name} is in both dataset.train and dataset.{split}, so the model "
                    "would be scored on what it has learnt. Narrow dataset.train."
                )
    return result


def again(store: Store, config: Config, kept: dict[str, Index]) -> dict[str, Index]:
    return splits(store, config, SPLITS, False, list(kept.values())).splits


def inputs(store: Store, config: Config, names: list[str]) -> Index:
    return index_texts(store, config, names, prompts=True)


@dataclass
class _Corpus:
    store: Store
    config: Config
    publish: bool
    kept: Sequence[Index]  # of a run that is resumed

    def __post_init__(self) -> None:
        self._cache, dataset = cache_dir(self.config.storage).absolute(), self.config.dataset
        self._reading = [dataset.text_column, dataset.header, dataset.encoding]
        self._files: dict[str, list[Entry]] = {}

    def files(self, split: str) -> list[Entry]:
        if split not in self._files:
            found = split_files(self.store, self.config.dataset, split, (*PLAIN, *TABLE_FORMATS))
            self._files[split] = as_before(found, split, self.kept)
        return self._files[split]

    def tokens(self, split: str) -> Tokens:
        parts = list(_parts(self.files(split)))
        keys = list(map(self._key, parts))
        hold(self._cache, map(self._path, keys))
        with ThreadPoolExecutor(THREADS) as pool:
            published = list(pool.map(partial(self._published, self.store), keys))
        files, written = zip(*map(self._token_file, parts, keys, published), strict=True)
        windows = Windows(
            self.config.dataset.max_length,
            token_width(self._vocabulary),
            [part[0].name for part in parts],
            [it.checksum for it in written],
            [0] * len(parts),
            [it.tokens for it in written],
        )
        return Listing.of(files), windows

    def index(self, split: str, files: Listing, windows: Windows) -> tuple[Index, Path]:
        if not len(windows):
            raise InputError(
                f"The {split} text has {windows.tokens:,} tokens, too few for one window of "
                f"dataset.max_length={windows.length}. Lower that, or give it more text."
            )
        assets, local = self._vocabulary.assets, any(it.startswith("/") for it in files.names)
        assets = assets | origin_of(self.files(split))
        key = fingerprint(
            files, asdict(windows), self._vocabulary.digest, assets.get(MODEL, b"").hex()
        )
        build = partial(Index.of_windows, files, windows, local=local, assets=assets)
        return keep(self._cache, key, build)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return vocabulary_of(self.config, causal=True, alphabet=self._alphabet)

    def _alphabet(self) -> set[str]:
        def scan(part: list[Entry]) -> str:
            seen: set[str] = set()
            for piece in pieces_of(self.store, self.config.dataset, part):
                seen.update(piece or "")
            return "".join(seen)

        alphabet: set[str] = set()
        for part in _parts(self.files("train")):
            key = fingerprint("alphabet", self.store.identity, part, self._reading)
            alphabet.update(keep_value(self._cache, key, partial(scan, part)))
        return alphabet

    def _key(self, part: list[Entry]) -> str:
        vocabulary = self._vocabulary
        return fingerprint("tokens", part, self._reading, vocabulary.digest, vocabulary.end)

    def _path(self, key: str) -> Path:
        return self._cache / TOKENS / fingerprint(self.store.identity, key) / "text.tokens"

    def _token_file(self, part: list[Entry], key: str, published: TokenFile | None) -> TokenFile:
        """This host's own, or else the one that `prepare` has put beside the data."""
        store, vocabulary, path = self.store, self._vocabulary, self._path(key)
        name, own = f"{PUBLISHED}/{key}", written_at(path)
        had = own and own.complete
        if published and (self.publish or not had):
            return published
        if not had:
            make_room(self._cache, sum(entry.size for entry in part) * token_width(vocabulary))
        pieces = pieces_of(store, self.config.dataset, part)
        written = tokenise(pieces, path, vocabulary, part[0].name)
        if not self.publish:
            status = path.stat()
            return Entry(str(path), status.st_size, status.st_mtime_ns), written
        store.put(f"{name}.tokens", path)
        store.write(f"{name}.json", written.dump())  # last: it says "whole"
        if not had:  # no run can be using it, and a corpus may be larger than this disk
            path.unlink()
            path.with_suffix(".json").unlink()
        published = self._published(store.behind or store, key)
        assert published
        return published

    def _published(self, store: Store, key: str) -> TokenFile | None:
        name = f"{PUBLISHED}/{key}"
        if (record := store.get(f"{name}.json")) and (entry := store.stat(f"{name}.tokens")):
            written = Written.load(record, store.url_of(f"{name}.json"))
            if written and written.complete and entry.size == written.size:
                return entry, written
        return None


def _parts(entries: list[Entry]) -> Iterator[list[Entry]]:
    first = size = 0
    for count, entry in enumerate(entries, 1):
        size += entry.size
        if size >= PART_BYTES or count == len(entries):
            yield entries[first:count]
            first, size = count, 0
