"""Score a run's best checkpoint, on one of its splits or on another data set.

expkit evaluate DIR
expkit evaluate DIR --split test hardware.devices=4
expkit evaluate DIR dataset.path=other_photos"""

import argparse
import copy
import json
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from expkit.commands.outputs import Output, output_file
from expkit.commands.trained import Trained, add_run
from expkit.config.schema import Config
from expkit.config.secrets import scrub
from expkit.config.tasks.supervised import CUSTOM
from expkit.data.index import UNLABELLED, Index
from expkit.data.indexers import index_splits
from expkit.data.indexing import SPLITS
from expkit.data.indexing.labels import unify
from expkit.data.indexing.sources import setting_of
from expkit.data.kept_index import trained_on
from expkit.errors import InputError
from expkit.storage.store import Store
from expkit_launchers.display import figure
from expkit_launchers.staging import open_dataset


def configure(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add = parser.add_argument
    add("overrides", nargs="*", metavar="KEY=VALUE", help="other data, or how it executes")
    add("--split", choices=SPLITS, help="default: val, or test if you give dataset.test")
    add("--out", metavar="FILE", help="the JSON file (default: a new one in DIR/evaluations)")


def run(arguments: argparse.Namespace) -> int:
    trained = Trained(arguments.folder, arguments.checkpoint, arguments.overrides)
    names_test = trained.overridden & {"dataset.test", "dataset.test_shards"}
    split, step = arguments.split or ("test" if names_test else "val"), trained.checkpoint.step
    default = Output(trained.folder.child("evaluations"), f"{split}-step-{step}.json")
    out, say = output_file(arguments.out, trained.folder, default), trained.display.say
    with (
        trained.started("expkit.training.evaluating.evaluate") as config,
        open_dataset(config, trained.scratch) as store,
    ):
        # A task that scores against another split takes its classes from that one.
        reference = getattr(config.task, "reference_split", None)
        overridden = trained.overridden
        if "dataset.path" in overridden and trained_on(trained.folder, store, trained.scratch):
            overridden = overridden - {"dataset.path"}  # its own data, which is never scored whole
        indexes, notes = _indexes(store, config, split, reference, overridden)
        index, classes = indexes[split], trained.checkpoint.header.classes
        if classes and index.classes and not reference:
            indexes[split], more = _by_name(index, split, classes, config.dataset.num_classes)
            notes += more
        for note in notes:
            say(note)
        scores = trained.run(store, indexes, split=split)
        data = scrub((store.behind or store).url)
    trained.say_damaged(scores["bad_samples"])
    say(f"The checkpoint of step {step}, on {split} of {data}:")
    say("  " + "  ".join(f"{name} {figure(it)}" for name, it in scores["metrics"].items()))
    about = {"run": scrub(trained.folder.url), "step": step, "data": data, "split": split}
    record = {"format": 1, **about, "precision": config.hardware.precision, **scores}
    out.folder.store.write(out.name, (json.dumps(record, indent=1) + "\n").encode())
    say(f"Evaluation: {out.url}")
    return 0


def _indexes(
    store: Store, config: Config, split: str, reference: str | None, overridden: Collection[str]
) -> tuple[dict[str, Index], list[str]]:
    config = copy.deepcopy(config)
    dataset, key = config.dataset, setting_of(split, config.data.layout)
    dataset.num_classes = None  # the data's classes are checked by name instead
    elsewhere = "dataset.path" in overridden and dataset.kind != CUSTOM
    if elsewhere and key == "val" and "dataset.val" not in overridden:
        places = filter(None, (dataset.train, dataset.val))
        if not any(store.stat(it) or len(store.list(it, recursive=False)) for it in places):
            dataset.val, reference = ".", None  # a data set without splits is scored whole
    indexed = index_splits(store, config, wanted=list(filter(None, (split, reference))))
    if split not in indexed.splits:
        raise InputError(f"{store.url} has no {split} split; say where it is with dataset.{key}.")
    # Classes that this split alone lacks are no news.
    return dict(indexed.splits), [it for it in indexed.notes if "have no samples" not in it]


def _by_name(
    index: Index, split: str, classes: list[str], num_classes: int | None
) -> tuple[Index, list[str]]:
    """Numbers its labels as the checkpoint does, by the rules that match val to train."""
    used = np.setdiff1d(index.labels, [UNLABELLED])
    theirs = replace(index, classes=[index.classes[i] for i in used])
    name = f"this {split} split"
    matched = unify({"train": replace(index, classes=classes), name: theirs}, num_classes)
    places = np.full(len(index.classes), UNLABELLED)
    places[used] = matched.places[name]
    labels = index.labels_as(places.tolist())
    return replace(index, labels=labels, classes=matched.names), matched.notes
