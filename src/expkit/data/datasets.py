"""The user's map-style Dataset, given alone or by a LightningDataModule.

A sample's key is its split's name, a slash, and its position.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor
from torch.utils.data import IterableDataset, default_collate

from expkit import seeds, targets
from expkit.config.dataset import DatasetConfig
from expkit.config.machine import this_machine
from expkit.data.data_modules import DataModule, is_data_module
from expkit.data.index import Index
from expkit.data.probes import COUNT, Leaf, Mark, Probes
from expkit.data.seeding import reseed
from expkit.errors import InputError
from expkit.runs.assignment import Assignment
from expkit.storage.store import Store

KEY = "task.dataset"
_MOST_FIELDS = 32  # of a sample, to keep the record small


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

    def probes(self, name: str) -> Probes:
        length = len(data := self.named(name))
        samples, random = [], set()
        for probe in range(COUNT if length else 0):
            position = (2 * probe + 1) * length // (2 * COUNT)
            one, other = (_drawn(data, position, probe, draw) for draw in (0, 1))
            if one and other:
                fields = one.keys() | other.keys()
                random |= {it for it in fields if _bytes(one.get(it)) != _bytes(other.get(it))}
            outermost = sorted(one, key=lambda field: (field.count("/"), field))[:_MOST_FIELDS]
            samples.append({field: Mark.of(one[field]) for field in outermost})
        return Probes(length, samples, sorted(random), hash("expkit"), _platform())

    def refuse_augmented(self, val: Index) -> None:
        """Held-out samples come from the training instance, which must then not be random."""
        held_out = not (self._config.val and self.has(self._config.val))
        if held_out and (probes := Probes.of(val)) and probes.random:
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


def _drawn(data: Any, position: int, *draw: int) -> dict[str, Leaf]:
    reseed(seeds.derive(0, "dataset", *draw))
    try:
        return dict(_leaves(data[position], ""))
    except Exception:  # the rank that meets this sample reports it
        return {}


def _leaves(value: Any, field: str) -> Iterator[tuple[str, Leaf]]:
    """A sample's fields, each by its path. An object of an unknown kind is left out."""
    if isinstance(value, Tensor):
        value = value.detach().to_dense().cpu()
        value = (value.double() if value.is_floating_point() else value).numpy()
    if isinstance(value, np.ndarray | np.generic | Image | float):
        value = np.array(value)  # a copy, since the next read may reuse its memory
        if value.dtype.kind not in "fc" and (not value.ndim or value.dtype.kind not in "biu"):
            value = value.tolist()
    if isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(inner, f"{field}/{key}")
    elif isinstance(value, Leaf):
        yield field, value


def _bytes(leaf: Leaf | None) -> object:
    return leaf.tobytes() if isinstance(leaf, np.ndarray) else leaf


def _platform() -> dict[str, str]:
    libraries = {name: it for name, it in sys.modules.copy().items() if "." not in name}
    stated = {
        name: getattr(it, "__dict__", {}).get("__version__") for name, it in libraries.items()
    }
    return {name: str(it) for name, it in stated.items() if isinstance(it, str)} | {
        "Python": sys.version,
        "CPU": f"{this_machine().cpu} {torch.backends.cpu.get_cpu_capability()}",
    }


def survey(assignment: Assignment, team: object) -> list[Probes | None]:
    """The entry point that probes each name; None for a name that the class can't tell.

    It has a process of its own, so the files that a read leaves open reach no loader worker.
    """
    datasets = Datasets(assignment.options["node"], assignment.config.dataset, assignment.store)
    if datasets.module:
        datasets.module.prepare()  # each host surveys in one process, before its ranks start
    names = assignment.options["names"]
    return [datasets.probes(name) if datasets.has(name) else None for name in names]
