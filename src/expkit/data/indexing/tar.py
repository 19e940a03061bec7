"""The members of a tar, from its headers alone; several times as fast as `tarfile`."""

import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

BLOCK = 512
MAX_EXTENSION = 1 << 20  # bytes of a long name or of pax records

_ZEROS = bytes(BLOCK)
_FILES = b"0\x007"
_WITHOUT_DATA = b"123456"  # links, devices, folders and pipes
_HARD_LINK, _LONG_NAME, _LONG_LINK, _PAX, _SPARSE = b"1LKxS"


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
            _check(header)
            kind = header[156]
            size = int(extra[b"size"]) if b"size" in extra else _number(header[124:136])
            if size < 0 or (kind in (_LONG_NAME, _LONG_LINK, _PAX) and size > MAX_EXTENSION):
                raise ValueError
            if kind in _WITHOUT_DATA:
                size = 0
            if at + size > total:
                raise BadTar(f"is cut short, in {_name(header, extra)}")
            if kind == _PAX:
                extra |= _records(read(at, size))
            elif kind in (_LONG_NAME, _LONG_LINK):
                extra[b"path" if kind == _LONG_NAME else b"linkpath"] = read(at, size)
        except ValueError:
            if ended:
                return
            if at == BLOCK:
                raise BadTar("is not a tar") from None
            raise BadTar(f"has a damaged header at byte {at - BLOCK:,}, after {last}") from None
        ended = False
        if kind == _SPARSE or b"GNU.sparse.major" in extra or b"GNU.sparse.size" in extra:
            raise BadTar("has sparse members")
        if kind not in (_PAX, _LONG_NAME, _LONG_LINK):
            last = _name(header, extra)
            if kind in _FILES:
                yield Member(last, at, size)
            elif kind == _HARD_LINK:
                yield Member(last, at, 0, _text(extra.get(b"linkpath") or header[157:257]))
            extra = {}
        at += size + -size % BLOCK
    if not ended:
        raise BadTar(f"is cut short, after {last}" if at else "is not a tar")


def _check(header: bytes) -> None:
    # Adler-32's low half is one more than the sum of the bytes, which for 256 of them can't wrap.
    total = (zlib.adler32(header[:256]) & 0xFFFF) + (zlib.adler32(header[256:]) & 0xFFFF) - 2
    field = header[148:156]
    if _number(field) != total - sum(field) + 8 * ord(" "):
        raise ValueError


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
    name = field.partition(b"\0")[0].decode(errors="surrogateescape")
    while name.startswith(("./", "../", "/")):
        name = name.partition("/")[2]
    return name
