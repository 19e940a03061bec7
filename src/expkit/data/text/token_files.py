"""Text files to one file of tokens, in constant memory, on all cores, and resumably."""

import os
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from expkit.config.dataset import DatasetConfig
from expkit.data.indexing.keeping import making
from expkit.data.text.files import TABLE_FORMATS, format_of, open_text
from expkit.data.text.inputs import text_columns
from expkit.data.text.reading import read_table
from expkit.data.text.vocabulary import Vocabulary
from expkit.data.token_blocks import BLOCK, HELD, sealed
from expkit.formats import Damaged, dump_record, load_record
from expkit.progress import progress
from expkit.resources import usable_cores
from expkit.storage.objects import Entry
from expkit.storage.store import Store

FORMAT = 1  # of the record, and of the file: unsigned little-endian tokens, in summed blocks
PIECE = 1 << 13  # the most characters that are tokenised as one
_LAST_BLOCKS = 2  # one for the rest, and a spare, since every window is read at the same length
_LAST_WORD = re.compile(r".*\S(?= \S)", re.DOTALL)

Piece = str | None  # None ends a document


@dataclass
class Written:
    """How far a token file has got. It is saved after the tokens that it counts."""

    width: int  # bytes in a token
    pieces: int
    tokens: int
    checksum: int
    complete: bool
    rest: str  # in hex: the tokens that fill no block yet

    @property
    def blocks(self) -> int:
        return self.tokens * self.width // HELD + _LAST_BLOCKS * self.complete

    @property
    def size(self) -> int:
        return self.blocks * BLOCK

    def dump(self) -> bytes:
        return dump_record(self, FORMAT)

    @classmethod
    def load(cls, record: bytes, where: str) -> "Written | None":
        """None if it is damaged, since the tokens can be made again."""
        try:
            return load_record(cls, record, where, FORMAT)
        except Damaged:
            return None


def token_width(vocabulary: Vocabulary) -> int:
    return next(width for width in (1, 2, 4) if vocabulary.size <= 256**width)


def pieces_of(store: Store, dataset: DatasetConfig, entries: Sequence[Entry]) -> Iterator[Piece]:
    """A text file is one document, and so is each row of a table."""
    for entry in entries:
        if format_of(entry.name) in TABLE_FORMATS:
            table = read_table(store, entry.name, dataset, text_columns(dataset))
            for text in filter(None, (cells[table.places[0]] for _, cells in table.rows)):
                yield from _document(text[at : at + PIECE] for at in range(0, len(text), PIECE))
        else:
            with open_text(store, entry.name, dataset.encoding) as file:
                yield from _document(iter(lambda: file.read(PIECE), ""))


def _document(chunks: Iterator[str]) -> Iterator[Piece]:
    """Cuts before a lone space, where tokenizers begin a new word anyway."""
    held = ""
    for chunk in chunks:
        held += chunk
        if len(held) > PIECE:
            end = match.end() if (match := _LAST_WORD.match(held, len(held) - PIECE)) else PIECE
            yield held[:end]
            held = held[end:]
    if held:
        yield from (held, None)


def written_at(path: Path) -> Written | None:
    """None, unless the file holds all that its record counts."""
    record = path.with_suffix(".json")
    try:
        written = Written.load(record.read_bytes(), str(record))
        return written if written and 0 <= written.size <= path.stat().st_size else None
    except OSError:
        return None


def tokenise(pieces: Iterator[Piece], path: Path, vocabulary: Vocabulary, label: str) -> Written:
    """What an earlier attempt has written is read past, which is far quicker than tokenising."""
    width = token_width(vocabulary)
    with making(path):
        done = written_at(path) or Written(width, 0, 0, checksum=0, complete=False, rest="")
        if done.complete:
            return done
        if done.tokens:
            print(f"Continuing {label} after {done.tokens:,} tokens.", flush=True)
        with path.open("ab") as file, progress(f"Tokenising {label}") as advance:
            file.truncate(done.size)
            advance(done.tokens)
            for batch in _batches(islice(pieces, done.pieces, None)):
                data = _tokens(batch, vocabulary).astype(f"<u{width}").tobytes()
                due = bytes.fromhex(done.rest) + data
                whole = len(due) - len(due) % HELD
                _append(file, due[:whole], done)
                done.rest = due[whole:].hex()
                done.pieces += len(batch)
                done.tokens += len(data) // width
                done.checksum = zlib.crc32(data, done.checksum)
                _record(path, done)
                advance(len(data) // width)
            _append(file, bytes.fromhex(done.rest).ljust(_LAST_BLOCKS * HELD, b"\0"), done)
        # A file's version is its time, so a copy that is made again has the same one.
        os.utime(path, (done.checksum >> 2,) * 2)
        done.complete, done.rest = True, ""
        _record(path, done)
    return done


def _append(file: BinaryIO, tokens: bytes, done: Written) -> None:
    file.write(sealed(tokens, done.blocks))
    file.flush()
    os.fsync(file.fileno())


def _batches(pieces: Iterator[Piece]) -> Iterator[list[Piece]]:
    most, size = 16 * PIECE * usable_cores(), 0
    batch: list[Piece] = []
    for piece in pieces:
        batch.append(piece)
        size += len(piece or "")
        if size >= most:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _tokens(batch: list[Piece], vocabulary: Vocabulary) -> np.ndarray:
    texts = [piece for piece in batch if piece is not None]
    encoded = iter(vocabulary.tokenizer.encode_batch_fast(texts, add_special_tokens=False))
    end = [] if vocabulary.end is None else [vocabulary.end]
    return np.concatenate([np.array(end if it is None else next(encoded).ids, int) for it in batch])


def _record(path: Path, done: Written) -> None:
    draft = path.with_suffix(".draft")
    draft.write_bytes(done.dump())
    os.replace(draft, path.with_suffix(".json"))
