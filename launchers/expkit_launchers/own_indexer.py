"""The indexer for the user's own Dataset, which it asks for its length and a few samples."""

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
from expkit.data.kept_index import ORIGIN
from expkit.data.probes import COUNT, FORMAT, Probes
from expkit.errors import InputError
from expkit.formats import dump_record
from expkit.runs.assignment import Assignment
from expkit.runs.folder import RunFolder
from expkit.storage.objects import Listing
from expkit.storage.opening import cache_dir
from expkit.storage.store import Store
from expkit.strings import Strings
from expkit_launchers.ranks import run_ranks
from expkit_launchers.stopping import Stop

# Before a refusal, the Dataset must repeat itself in a process with each of these variables. The
# last gets a new interpreter by that, and so other addresses and another second on the clock.
_REPEATS: list[dict[str, str]] = [{}, {}, {}, {"EXPKIT_SURVEY": "again"}]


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
        sides = hold_out(whole, dataset.val_fraction, dataset.group_by)
        indexes |= {split: replace(it, assets=whole.assets) for split, it in sides.items()}
    result = Indexed({}, {}, [])
    for split in (split for split in SPLITS if split in wanted and split in indexes):
        # As `local`, it is not fetched, and a resume compares it with a new one.
        index = replace(indexes[split], local=True)
        key = fingerprint("custom", index.objects, index.notes, index.assets[ORIGIN].decode())
        kept = keep(cache_dir(config.storage).absolute(), key, lambda index=index: index)  # type: ignore[misc]
        result.splits[split], result.folders[split] = kept
        result.notes.extend(note for note in index.notes if note not in result.notes)
    return result


def again(store: Store, config: Config, kept: dict[str, Index]) -> dict[str, Index]:
    """The indexes for a resume, unless the Dataset has changed."""
    fresh = splits(store, config, SPLITS, publish=False).splits
    for split in kept.keys() - fresh.keys():
        raise _changed(config, f"no longer has the split {split}")
    for name, split in {it.keys[0].rpartition("/")[0]: split for split, it in kept.items()}.items():
        then, now = Probes.of(kept[split]), Probes.of(fresh[split])
        if not (then and now):
            continue
        if then.length != now.length:
            raise _changed(config, f"had {then.length:,} samples for {name}, not {now.length:,}")
        seen = [now]
        for env in _REPEATS:
            if then.changed(seen):
                seen += _surveyed(store, config, [name], env).values()
        if count := then.changed(seen):
            raise _changed(config, f"differs in {count} of the {COUNT} samples tried for {name}")
    return fresh


def inputs(store: Store, config: Config, names: list[str]) -> Index:
    found = _indexes(store, config, names)
    for name in (name for name in names if name not in found):
        raise _cannot_tell(name)
    objects = Listing.join([found[name].objects for name in names])
    return replace(Index.of_pictures(objects), local=True)


def _surveyed(
    store: Store, config: Config, names: list[str], env: dict[str, str]
) -> dict[str, Probes]:
    """The user's module is imported in a process of its own, since it brings torch along."""
    assert isinstance(config.task, OwnDataConfig)
    options = {"node": config.task.dataset, "names": names}
    one = HardwareConfig("cpu", "cpu", devices=1, threads=1, env=config.hardware.env | env)
    with tempfile.TemporaryDirectory(prefix="expkit-") as logs:
        alone = replace(config, strategy=replace(SINGLE, backend="gloo"), hardware=one)
        work = Assignment(alone, RunFolder.at(logs), store, {}, options=options)
        (found,) = run_ranks("expkit.data.datasets.survey", work, Stop(), lambda event: None)
    return {name: probes for name, probes in zip(names, found, strict=True) if probes}


def _indexes(store: Store, config: Config, names: list[str]) -> dict[str, Index]:
    indexes = {}
    for name, probes in _surveyed(store, config, names, {}).items():
        if not probes.length:
            raise InputError(f"Your Dataset has no samples for {name}; check dataset.path.")
        zeros = np.zeros(probes.length, np.int64)
        keys = Strings.of(f"{name}/{i}" for i in range(probes.length))
        index = Index.of_pictures(Listing(keys, zeros, zeros))
        indexes[name] = replace(index, assets={ORIGIN: dump_record(probes, FORMAT)})
    return indexes


def _changed(config: Config, how: str) -> InputError:
    assert isinstance(config.task, OwnDataConfig)
    return InputError(
        f"The data has changed since this run began: {config.task.dataset['_target_']} {how}. "
        "Put its code and files back, in the same order, to continue; or start a new run with "
        "model.init_from set to this one."
    )


def _cannot_tell(what: str) -> InputError:
    return InputError(f"Your Dataset cannot be pointed at {what}; let it take an argument `split`.")
