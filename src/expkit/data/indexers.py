"""A config's indexes, from the module that its `dataset.indexer` names. Never imports torch."""

from collections.abc import Sequence

from expkit import targets
from expkit.config.schema import Config
from expkit.data.index import Index
from expkit.data.indexing import SPLITS, Indexed
from expkit.storage.store import Store


def index_splits(
    store: Store, config: Config, wanted: Sequence[str] = SPLITS, publish: bool = False
) -> Indexed:
    indexer = targets.locate(config.dataset.indexer, "dataset.indexer")
    return indexer.splits(store, config, wanted, publish)


def index_inputs(store: Store, config: Config, names: list[str]) -> Index:
    """New inputs for a trained model, which need no labels."""
    return targets.locate(config.dataset.indexer, "dataset.indexer").inputs(store, config, names)
