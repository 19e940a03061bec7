"""The members of a tar, from its headers alone; several times as fast as `tarfile`."""

import zlib
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

BLOCK = 512
MAX_EXTENSION = 1 << 20  # bytes of a long name or of pax records

_ZEROS = bytes(BLOCK)
_FILES = frozenset(b"0\x007")
_WITHOUT_DATA = frozenset(b"123456")  # links, devices, folders and pipes
_HARD_LINK, _LONG_NAME, _LONG_LINK, _PAX, _SPARSE = b"1LKxS"
_EXTENSIONS = frozenset([_LONG_NAME, _LONG_LINK, _PAX])  # they describe the next member
_ADLER = 65521  # the low half of an Adler-32 is one more than the sum of the bytes, modulo this
_REMEMBERED = 4096  # where members are small and many, their fields have few distinct values


class BadTar(Exception):
    """The message completes a sentence that starts with the tar's name."""


class Member(NamedTuple):
    name: str
    offset: int
    size: int
    link: str | None = None  # an earlier member, whose bytes these are


def members(read: Callable[[int, int], bytes], total: int) -> Iterator[Member]:
    """Files and hard links. `read(start, count)` is asked for ever later bytes."""
    at, ended, last = 0, False, "its start"
    extra: dict[bytes, bytes] = {}
    while at + BLOCK <= total:
        header = read(at, BLOCK)
        at += BLOCK
        if header == _ZEROS:  # the end, unless another tar was appended
            ended = True
            continue
        try:
            if zlib.adler32(header) & 0xFFFF != _adler_for(header[148:156]):
                raise ValueError
            kind = header[156]
            size = int(extra[b"size"]) if b"size" in extra else _number(header[124:136])
            if size < 0 or (size > MAX_EXTENSION and kind in _EXTENSIONS):
                raise ValueError
            if kind in _WITHOUT_DATA:
                size = 0
            if at + size > total:
                raise BadTar(f"is cut short, in {_name(header, extra)}")
            if kind == _PAX:
                extra |= _records(read(at, size))
            elif kind in _EXTENSIONS:
                extra[b"path" if kind == _LONG_NAME else b"linkpath"] = read(at, size)
        except ValueError:
            if ended:
                return
            if at == BLOCK:
                raise BadTar("is not a tar") from None
            raise BadTar(f"has a damaged header at byte {at - BLOCK:,}, after {last}") from None
        ended = False
        if kind == _SPARSE or (
            extra and (b"GNU.sparse.major" in extra or b"GNU.sparse.size" in extra)
        ):
            raise BadTar("has sparse members")
        if kind not in _EXTENSIONS:
            last = _name(header, extra)
            if kind in _FILES:
                yield Member(last, at, size)
            elif kind == _HARD_LINK:
                yield Member(last, at, 0, _text(extra.get(b"linkpath") or header[157:257]))
            extra = {}
        at += size + -size % BLOCK
    if not ended:
        raise BadTar(f"is cut short, after {last}" if at else "is not a tar")


@lru_cache(_REMEMBERED)
def _adler_for(checksum: bytes) -> int:
    """Of a sound header with this field, which counts itself as spaces."""
    return (1 + _number(checksum) + sum(checksum) - 8 * ord(" ")) % _ADLER


@lru_cache(_REMEMBERED)
def _number(field: bytes) -> int:
    if field[0] == 0x80:  # GNU's form for sizes of 8 GB and more
        return int.from_bytes(field[1:])
    return int(field.partition(b"\0")[0].strip() or b"0", 8)


def _records(data: bytes) -> dict[bytes, bytes]:
    """Pax records are `LENGTH key=value\\n`, where the length counts all of that."""
    records, at = {}, 0
    while at < len(data) and data[at]:
        space = data.index(b" ", at)
        at += int(data[at:space])
        if not space < at <= len(data):
            raise ValueError
        key, _, value = data[space + 1 : at - 1].partition(b"=")
        records[key] = value
    return records


def _name(header: bytes, extra: dict[bytes, bytes]) -> str:
    if b"path" in extra:
        return _text(extra[b"path"])
    if header[345] and header[257:263] == b"ustar\0":
        return _text(header[345:500].partition(b"\0")[0] + b"/" + header[:100])
    return _text(header[:100])


def _text(field: bytes) -> str:
    name = field.partition(b"\0")[0].decode("utf-8", "surrogateescape")
    while name[:1] in "./" and name.startswith(("./", "../", "/")):
        name = name.partition("/")[2]
    return name
