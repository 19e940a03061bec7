"""The indexer for pictures, made to read everything again at each start."""

import atexit
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace

from expkit.config.schema import Config
from expkit.data.indexing import Indexed, pictures
from expkit.data.indexing.pictures import inputs
from expkit.storage.store import Store

__all__ = ["inputs", "splits"]


def splits(store: Store, config: Config, wanted: Sequence[str], publish: bool) -> Indexed:
    empty = tempfile.mkdtemp(prefix="expkit-index-")
    atexit.register(shutil.rmtree, empty, ignore_errors=True)
    config = replace(config, storage=replace(config.storage, cache_dir=empty))
    return pictures.splits(store, config, wanted, publish)
