"""The user's map-style Dataset. A sample's key is its split's name, a slash, and its position."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch.utils.data import IterableDataset, default_collate

from expkit import seeds, targets
from expkit.config.dataset import DatasetConfig
from expkit.data.seeding import reseed
from expkit.errors import InputError
from expkit.runs.assignment import Assignment
from expkit.storage.store import Store

KEY = "task.dataset"


class Datasets:
    """One instance of the user's class for each name, made when it is first needed."""

    def __init__(self, node: dict[str, Any], dataset: DatasetConfig, store: Store) -> None:
        self._node, self._train, self._store = node, dataset.train, store
        self._made: dict[str, Any] = {}

    def named(self, name: str) -> Any:
        if name not in self._made:
            # Not the run's seed: a random split in the constructor is part of the data.
            reseed(seeds.derive(0, "dataset"))
            place = {"path": self._store.url, "store": self._store}
            made = targets.build(self._node, KEY, split=name, train=name == self._train, **place)
            sized = hasattr(made, "__len__") and hasattr(made, "__getitem__")
            if isinstance(made, IterableDataset) or not sized:
                raise InputError(
                    f"{self._node['_target_']} is no map-style Dataset; "
                    "it needs __len__ and __getitem__."
                )
            self._made[name] = made
        return self._made[name]

    def open(self, key: str) -> Callable[[], Any]:
        name, _, position = key.rpartition("/")
        return partial(self.named(name).__getitem__, int(position))

    def join(self, key: str, items: list[Any]) -> Any:
        return getattr(self.named(key.rpartition("/")[0]), "collate", default_collate)(items)


def survey(assignment: Assignment, team: object) -> list[int | None]:
    """The entry point that gives each name's length; None for a name that the class can't tell."""
    node, dataset = assignment.options["node"], assignment.config.dataset
    datasets, maker = (
        Datasets(node, dataset, assignment.store),
        targets.locate(node["_target_"], KEY),
    )
    told = [dataset.train, *[dataset.val] * targets.accepts(maker, "train")]
    return [
        len(datasets.named(name)) if name in told or targets.accepts(maker, "split") else None
        for name in assignment.options["names"]
    ]
