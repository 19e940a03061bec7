"""The user's map-style Dataset, given alone or by a LightningDataModule.

A sample's key is its split's name, a slash, and its position.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from PIL.Image import Image
from torch import Tensor
from torch.utils.data import IterableDataset, default_collate

from expkit import seeds, targets
from expkit.config.dataset import DatasetConfig
from expkit.data.data_modules import DataModule, is_data_module
from expkit.data.index import Index
from expkit.data.seeding import reseed
from expkit.errors import BadSample, InputError
from expkit.runs.assignment import Assignment
from expkit.storage.store import Store

KEY = "task.dataset"
_PROBES = 16  # samples that are read twice; a random flip goes unseen once in 65,536 times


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

    def refuse_augmented(self, val: Index) -> None:
        """Held-out samples come from the training instance, which must then not be random."""
        if self._config.val and self.has(self._config.val):
            return
        for probe in range(_PROBES):
            with suppress(BadSample):
                read = self.open(val.keys[probe % len(val)])
                if _drawn(read, probe, 0) != _drawn(read, probe, 1):
                    raise InputError(
                        f"{self._node['_target_']} gives random training samples, so validation "
                        "on some held out of them would be augmented. Set dataset.val_fraction=0 "
                        f"to train without validation, or {self._way_to_val()}."
                    )

    def _way_to_val(self) -> str:
        if not self._config.val:
            return "name a split in dataset.val"
        if self.module:
            return "give it a val_dataloader"
        return "let it take `train`, and give other, plain samples when that is false"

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


def _drawn(read: Callable[[], Any], *draw: int) -> Any:
    reseed(seeds.derive(0, "dataset", *draw))
    return _contents(read())


def _contents(sample: Any) -> Any:
    """In a form that == can compare. An object of an unknown kind counts as unchanged."""
    if isinstance(sample, Tensor):
        sample = sample.detach().to_dense().cpu()
        sample = (sample.double() if sample.is_floating_point() else sample).numpy()
    if isinstance(sample, np.ndarray) and sample.dtype == object:
        sample = sample.tolist()
    if isinstance(sample, np.ndarray | np.generic | Image):
        return sample.tobytes()
    if isinstance(sample, Mapping):
        return {key: _contents(it) for key, it in sample.items()}
    if isinstance(sample, list | tuple):
        return list(map(_contents, sample))
    return repr(sample) if isinstance(sample, str | bytes | int | float) else None


def survey(assignment: Assignment, team: object) -> list[int | None]:
    """The entry point that gives each name's length; None for a name that the class can't tell."""
    datasets = Datasets(assignment.options["node"], assignment.config.dataset, assignment.store)
    if datasets.module:
        datasets.module.prepare()  # each host surveys in one process, before its ranks start
    names = assignment.options["names"]
    return [len(datasets.named(name)) if datasets.has(name) else None for name in names]
