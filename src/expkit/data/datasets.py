"""The user's map-style Dataset, given alone or by a LightningDataModule.

A sample's key is its split's name, a slash, and its position.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch.utils.data import IterableDataset, default_collate

from expkit import seeds, targets
from expkit.config.dataset import DatasetConfig
from expkit.data.data_modules import DataModule, is_data_module
from expkit.data.seeding import reseed
from expkit.errors import InputError
from expkit.runs.assignment import Assignment
from expkit.storage.store import Store

KEY = "task.dataset"


class Datasets:
    """One of the user's Datasets for each name, made when it is first needed."""

    def __init__(self, node: dict[str, Any], dataset: DatasetConfig, store: Store) -> None:
        self._node, self._config, self._store = node, dataset, store
        self._maker = targets.locate(node["_target_"], KEY)
        self._made: dict[str, tuple[Any, Callable[[list[Any]], Any]]] = {}
        self.module = (
            DataModule(self._build(dataset.train)) if is_data_module(self._maker) else None
        )

    def has(self, name: str) -> bool:
        """Whether the user's class can be pointed at this split."""
        if self.module:
            return name != self._config.val or self.module.has(name)
        told = [self._config.train, *[self._config.val] * targets.accepts(self._maker, "train")]
        return name in told or targets.accepts(self._maker, "split")

    def named(self, name: str) -> Any:
        return self._with_collate(name)[0]

    def open(self, key: str) -> Callable[[], Any]:
        name, _, position = key.rpartition("/")
        return partial(self.named(name).__getitem__, int(position))

    def join(self, key: str, items: list[Any]) -> Any:
        return self._with_collate(key.rpartition("/")[0])[1](items)

    def _with_collate(self, name: str) -> tuple[Any, Callable[[list[Any]], Any]]:
        if name not in self._made:
            if self.module:
                _seed()
                loader = self.module.loader(name)
                made, collate = loader.dataset, loader.collate_fn
            else:
                made = self._build(name)
                collate = getattr(made, "collate", default_collate)
            sized = hasattr(made, "__len__") and hasattr(made, "__getitem__")
            if isinstance(made, IterableDataset) or not sized:
                raise InputError(
                    f"{self._node['_target_']} {'gives' if self.module else 'is'} no map-style "
                    "Dataset; it needs __len__ and __getitem__."
                )
            self._made[name] = made, collate
        return self._made[name]

    def _build(self, name: str) -> Any:
        _seed()
        place = {"path": self._store.url, "store": self._store}
        return targets.build(self._node, KEY, split=name, train=name == self._config.train, **place)


def _seed() -> None:
    """Not by the run's seed: a random split in the user's code is part of the data."""
    reseed(seeds.derive(0, "dataset"))


def survey(assignment: Assignment, team: object) -> list[int | None]:
    """The entry point that gives each name's length; None for a name that the class can't tell."""
    datasets = Datasets(assignment.options["node"], assignment.config.dataset, assignment.store)
    if datasets.module:
        datasets.module.prepare()  # each host surveys in one process, before its ranks start
    names = assignment.options["names"]
    return [len(datasets.named(name)) if datasets.has(name) else None for name in names]
