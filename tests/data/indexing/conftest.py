import pytest

from expkit.config.dataset import DatasetConfig
from expkit.data.indexing import SPLITS, index_dataset
from samples import local_store


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data {1}"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def index(root, cache):
    """Indexes the data under `root`, given a layout and the `dataset` settings."""

    def run(layout="files", *, wanted=SPLITS, publish=False, cache=cache, **settings):
        dataset = DatasetConfig(**settings)
        store = local_store(root)
        return index_dataset(store, dataset, layout, cache, wanted=wanted, publish=publish)

    return run


@pytest.fixture
def train(index):
    """The class name of each training key, with nothing held out."""

    def run(layout="files", **settings):
        found = index(layout, val_fraction=0, **settings).splits["train"]
        return {
            key: [*found.classes, None][label]
            for key, label in zip(found.keys, found.labels, strict=True)
        }

    return run
