"""Gets the decoded cache's first pages from the kernel while the ranks are still importing torch.

Writing a picture to fresh pages takes ten times as long as to pages that the file has already.
"""

import contextlib
import mmap
import os
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from expkit.config.schema import Config
from expkit.data.decoded_cache import auto_capacity
from expkit.data.index import Index

_PIECE = 8 << 20
_GROWTH = 5  # from a photograph's JPEG to its pixels, which is seldom less
_SHARE = 4  # the pages can't be taken back, and the model has yet to show what it needs


def likely_bytes(config: Config, train: Index) -> int:
    """A guess at what the cache will hold, within its cap and a share of the free memory."""
    reduced = 3 * config.dataset.image_size**2 / config.augment.crop_area[0]  # a large picture
    guess = np.minimum(train.lengths, int(reduced / _GROWTH)).sum() * _GROWTH
    return int(min(guess, float(config.data.decoded_cache_gb) * 1e9, auto_capacity() / _SHARE))


@contextlib.contextmanager
def paging_in(path: Path, nbytes: int) -> Iterator[None]:
    """Enter it before any rank opens the file. It only reads, so it spoils no rank's writing."""
    ended = threading.Event()

    def touch() -> None:
        flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
        with contextlib.suppress(OSError, ValueError):  # the workers then get the pages themselves
            for start in range(0, nbytes - _PIECE + 1, _PIECE):
                if not ended.is_set():
                    mmap.mmap(file.fileno(), _PIECE, flags, mmap.PROT_READ, offset=start).close()

    with path.open("rb") as file:
        with contextlib.suppress(OSError):  # past `ulimit -f`
            os.truncate(path, nbytes)
        thread = threading.Thread(target=touch, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
