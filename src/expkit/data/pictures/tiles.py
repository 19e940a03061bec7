"""Cuts a JPEG down to the part that covers a rectangle, without decoding it.

Restart markers divide the coded data into pieces that decode alone. Where each row of blocks holds
a whole number of pieces, they are the tiles of a grid, and any rectangle of tiles is a JPEG too.
Without markers the picture is one tile, of which the lower rows can still be left unread.
"""

import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

MAX_PIXELS = 80_000_000  # 240 MB decoded, in each loader worker at once
TILE_WIDTH = 32  # narrower tiles waste fewer pixels, but each costs about 5 bytes

_SEQUENTIAL, _OTHER_FRAMES = (0xC0, 0xC1), {*range(0xC2, 0xD0)} - {0xC4, 0xC8, 0xCC}
_METADATA, _INTERVAL, _SCAN, _END = 0xE1, 0xDD, 0xDA, 0xD9
_RESTARTS = bytes(range(0xD0, 0xD8))
_FRAME = struct.Struct(">BHHB")  # bits, height, width, channels; then 3 bytes for each channel


class Box(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int


@dataclass(slots=True)
class Header:
    height: int = 0
    width: int = 0
    channels: int = 0
    block_height: int = 8  # of the unit that is coded at once, which subsampled chroma enlarges
    block_width: int = 8
    interval: int = 0  # blocks between restart markers
    has_metadata: bool = False  # EXIF or XMP, which may turn the picture
    one_scan: bool = False  # Huffman-coded, with all channels from top to bottom in one pass
    size_at: int = 0
    data_at: int = 0

    @property
    def blocks_across(self) -> int:
        return -(-self.width // self.block_width)

    @property
    def tiled(self) -> bool:
        return self.one_scan and self.interval > 0 and self.blocks_across % self.interval == 0

    @property
    def best_interval(self) -> int:
        most = max(TILE_WIDTH // self.block_width, 1)
        return next(size for size in range(most, 0, -1) if self.blocks_across % size == 0)


def read_header(data: bytes | memoryview) -> Header | None:
    """None unless `data` starts as a well-formed JPEG of 8 bits."""
    if data[:2] != b"\xff\xd8":
        return None
    header, at, sequential = Header(), 2, False
    try:
        while data[at] == 0xFF and (kind := data[at + 1]) != 0xFF:
            body, at = at + 4, at + 2 + (data[at + 2] << 8 | data[at + 3])
            if kind == _METADATA:
                header.has_metadata = True
            elif kind == _INTERVAL:
                header.interval = data[body] << 8 | data[body + 1]
            elif kind in _SEQUENTIAL or kind in _OTHER_FRAMES:
                if not _read_frame(header, data, body):
                    return None
                sequential = kind in _SEQUENTIAL
            elif kind == _SCAN:
                header.one_scan, header.data_at = sequential and data[body] == header.channels, at
                return header if header.size_at and at < len(data) else None
    except (IndexError, struct.error):
        pass
    return None


def _read_frame(header: Header, data: bytes | memoryview, at: int) -> bool:
    bits, header.height, header.width, header.channels = _FRAME.unpack_from(data, at)
    header.size_at = at + 1
    if header.channels > 1:
        factors = [data[at + _FRAME.size + 3 * channel + 1] for channel in range(header.channels)]
        header.block_width = 8 * max(factor >> 4 for factor in factors)
        header.block_height = 8 * max(factor & 15 for factor in factors)
    return bits == 8 and all((header.height, header.width, header.block_width, header.block_height))


def cut(data: bytes | memoryview, header: Header, wanted: Box) -> tuple[bytearray, Box] | None:
    """A JPEG of a box that holds `wanted`, and that box; None if the file doesn't allow it."""
    rows = -(-wanted.bottom // header.block_height)
    bottom = min(rows * header.block_height, header.height)
    if header.tiled:
        tile_width = header.interval * header.block_width
        row, column = wanted.top // header.block_height, wanted.left // tile_width
        columns = -(-wanted.right // tile_width)
        right = min(columns * tile_width, header.width)
        box = Box(row * header.block_height, column * tile_width, bottom, right)
        part = _join(data, header, slice(row, rows), slice(column, columns))
    elif header.one_scan and not header.interval:
        part, box = bytearray(data), Box(0, 0, bottom, header.width)
    else:
        return None
    if part is None:
        return None
    struct.pack_into(">HH", part, header.size_at, box.bottom - box.top, box.right - box.left)
    return part, box


def _join(
    data: bytes | memoryview, header: Header, rows: slice, columns: slice
) -> bytearray | None:
    across = header.blocks_across // header.interval
    count = across * -(-header.height // header.block_height)
    coded = np.frombuffer(data, np.uint8)
    codes_at = np.flatnonzero(coded[header.data_at : -1] == 0xFF) + (header.data_at + 1)
    codes_at = codes_at[coded[codes_at] != 0][:count]  # FF 00 stands for a byte of the data
    # A lost or stray marker would move every later tile.
    if len(codes_at) < count or coded[codes_at].tobytes() != _markers(count):
        return None
    # Tile i is the bytes after `edges[i]`, up to and with its closing marker at `edges[i + 1]`.
    edges = np.concatenate([[header.data_at - 1], codes_at])
    starts = edges[:-1].reshape(-1, across)[rows, columns.start] + 1
    ends = codes_at.reshape(-1, across)[rows, columns]
    stops, whole = ends[:, -1] + 1, memoryview(data)
    strips = [whole[a:b] for a, b in zip(starts.tolist(), stops.tolist(), strict=True)]
    part = bytearray().join([whole[: header.data_at], *strips])
    moved = ends + (header.data_at + np.cumsum(stops - starts) - stops)[:, None]
    np.frombuffer(part, np.uint8)[moved.ravel()] = np.frombuffer(_markers(ends.size), np.uint8)
    return part


def _markers(count: int) -> bytes:
    """The codes that close `count` tiles in turn."""
    return (_RESTARTS * (count // 8 + 1))[: count - 1] + bytes([_END])
