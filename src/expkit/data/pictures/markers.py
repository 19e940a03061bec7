"""Gives a JPEG the restart markers that let a crop of it be decoded alone, without loss."""

import subprocess

from expkit.data.pictures.tiles import MAX_PIXELS, TILE_WIDTH, read_header

JPEGTRAN = "jpegtran"
LEAST_SIDE = 128  # a smaller picture is decoded whole in the time that cutting it takes


def wants_markers(picture: bytes) -> bool:
    header = read_header(picture)
    if not header or header.channels not in (1, 3) or header.width * header.height > MAX_PIXELS:
        return False
    fine = header.tiled and header.interval * header.block_width <= TILE_WIDTH
    return min(header.height, header.width) >= LEAST_SIDE and not fine


def with_markers(picture: bytes) -> bytes:
    """The same pixels and metadata; the same bytes if jpegtran finds any fault in them."""
    header = read_header(picture)
    assert header
    words = [JPEGTRAN, "-copy", "all", "-optimize", "-restart", f"{header.best_interval}B"]
    done = subprocess.run(words, input=picture, capture_output=True)
    return picture if done.returncode or done.stderr else done.stdout
