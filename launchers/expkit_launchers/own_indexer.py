"""The indexer for the user's own Dataset, which it asks for nothing but its length."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from expkit.config.execution import SINGLE, HardwareConfig
from expkit.config.schema import Config
from expkit.config.tasks.supervised import OwnDataConfig
from expkit.data.index import Index
from expkit.data.indexing import SPLITS, Indexed
from expkit.data.indexing.holdout import hold_out
from expkit.data.indexing.keeping import fingerprint, keep
from expkit.errors import InputError
from expkit.runs.assignment import Assignment
from expkit.runs.folder import RunFolder
from expkit.storage.objects import Listing
from expkit.storage.opening import cache_dir
from expkit.storage.store import Store
from expkit.strings import Strings
from expkit_launchers.ranks import run_ranks
from expkit_launchers.stopping import Stop


def splits(store: Store, config: Config, wanted: Sequence[str], publish: bool) -> Indexed:
    dataset = config.dataset
    names = {split: name for split in SPLITS if (name := getattr(dataset, split))}
    asked = {*wanted, *["val"] * ("train" in wanted), *["train"] * ("val" not in names)}
    found = _indexes(store, config, [names[split] for split in names if split in asked])
    indexes = {split: found[name] for split, name in names.items() if name in found}
    if "test" in wanted and "test" in names and "test" not in indexes:
        raise _cannot_tell(f"dataset.test={dataset.test}")
    if "val" not in indexes and dataset.val_fraction and {"train", "val"} & set(wanted):
        whole = indexes.get("train") or _indexes(store, config, [dataset.train])[dataset.train]
        indexes |= hold_out(whole, dataset.val_fraction, dataset.group_by)
    result = Indexed({}, {}, [])
    for split in (split for split in SPLITS if split in wanted and split in indexes):
        # As `local`, it is not fetched, and a resume compares it with a new one.
        index = replace(indexes[split], local=True)
        key = fingerprint("custom", index.objects, index.notes)
        kept = keep(cache_dir(config.storage).absolute(), key, lambda index=index: index)  # type: ignore[misc]
        result.splits[split], result.folders[split] = kept
        result.notes.extend(note for note in index.notes if note not in result.notes)
    return result


def inputs(store: Store, config: Config, names: list[str]) -> Index:
    found = _indexes(store, config, names)
    for name in (name for name in names if name not in found):
        raise _cannot_tell(name)
    objects = Listing.join([found[name].objects for name in names])
    return replace(Index.of_pictures(objects), local=True)


def _indexes(store: Store, config: Config, names: list[str]) -> dict[str, Index]:
    """The user's module is imported in a process of its own, since it brings torch along."""
    assert isinstance(config.task, OwnDataConfig)
    options = {"node": config.task.dataset, "names": names}
    one = HardwareConfig("cpu", "cpu", devices=1, threads=1, env=config.hardware.env)
    with tempfile.TemporaryDirectory(prefix="expkit-") as logs:
        alone = replace(config, strategy=replace(SINGLE, backend="gloo"), hardware=one)
        work = Assignment(alone, RunFolder.at(logs), store, {}, options=options)
        (lengths,) = run_ranks("expkit.data.datasets.survey", work, Stop(), lambda event: None)
    indexes = {}
    for name, length in zip(names, lengths, strict=True):
        if length == 0:
            raise InputError(f"Your Dataset has no samples for {name}; check dataset.path.")
        if length:
            zeros = np.zeros(length, np.int64)
            keys = Strings.of(f"{name}/{i}" for i in range(length))
            indexes[name] = Index.of_pictures(Listing(keys, zeros, zeros))
    return indexes


def _cannot_tell(what: str) -> InputError:
    return InputError(f"Your Dataset cannot be pointed at {what}; let it take an argument `split`.")
