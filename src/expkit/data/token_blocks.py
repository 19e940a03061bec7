"""A token file's bytes, in blocks that each end in a checksum.

The blocks are small, so a window is checked by the one read that fetches it.
"""

import zlib

from expkit.errors import InputError

BLOCK = 256
HELD = BLOCK - 4  # bytes of tokens in a block; a multiple of every width


class WrongSum(Exception):
    """No BadSample: tokens can be made again, so none are ever skipped."""

    def at(self, url: str) -> InputError:
        return InputError(
            f"The token file {url} is damaged: a checksum is wrong. Delete it, and repeat the "
            "command or resume the run; the text is then tokenised again."
        )


def sealed(tokens: bytes, first: int) -> bytes:
    """Whole blocks, numbered from `first`. A sum starts from its block's number."""
    held = (tokens[at : at + HELD] for at in range(0, len(tokens), HELD))
    return b"".join(
        it + zlib.crc32(it, n).to_bytes(4, "little") for n, it in enumerate(held, first)
    )


def opened(blocks: bytes | memoryview, first: int) -> bytes:
    """The tokens, unless a block is damaged or out of its place."""
    tokens = b"".join(blocks[at : at + HELD] for at in range(0, len(blocks), BLOCK))
    if sealed(tokens, first) != bytes(blocks):
        raise WrongSum
    return tokens


def reach(nbytes: int) -> int:
    """The most blocks that so many bytes can touch, wherever they begin."""
    return (nbytes + HELD - 2) // HELD + 1
