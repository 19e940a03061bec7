"""The indexer for pictures."""

from collections.abc import Sequence

from expkit.config.schema import Config
from expkit.data.index import Index
from expkit.data.indexing import Indexed, index_dataset, index_input
from expkit.storage.opening import cache_dir
from expkit.storage.store import Store


def splits(store: Store, config: Config, wanted: Sequence[str], publish: bool) -> Indexed:
    layout, cache = config.data.layout, cache_dir(config.storage)
    return index_dataset(store, config.dataset, layout, cache, publish=publish, wanted=wanted)


def inputs(store: Store, config: Config, names: list[str]) -> Index:
    return index_input(store, names, cache_dir(config.storage))
