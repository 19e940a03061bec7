"""Label new inputs with a run's best checkpoint, into a CSV file.

expkit predict DIR photo.jpg new_photos/
expkit predict DIR messages.csv
expkit predict DIR 'Once upon a time' task.new_tokens=500
expkit predict DIR 'gs://BUCKET/shards/*.tar' --out labels.csv hardware.devices=4"""

import argparse
import itertools
import shutil
from pathlib import Path

from expkit.commands.arguments import split
from expkit.commands.outputs import Output, output_file
from expkit.commands.trained import Trained, add_run
from expkit.config.settle import world_size
from expkit.data.index import INPUT
from expkit.data.indexers import index_inputs
from expkit.errors import InputError, count
from expkit.runs.folder import RunFolder
from expkit.storage.caching import cached
from expkit.storage.opening import store_at
from expkit.storage.places import plain, protocol

SHOWN = 5  # rows


def configure(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add = parser.add_argument
    add("words", nargs="+", metavar="INPUT", help="files, folders, tars or texts; any KEY=VALUE")
    add("--top", type=int, default=5, metavar="N", help="classes in each row (default: 5)")
    add("--out", metavar="FILE", help="the CSV file (default: a new predictions.csv here)")


def run(arguments: argparse.Namespace) -> int:
    names, overrides = split(arguments.words)
    if not names:
        raise InputError("Give at least one input, as in `expkit predict DIR photos`.")
    if arguments.top < 1:
        raise InputError("--top takes 1 or more.")
    trained = Trained(arguments.folder, arguments.checkpoint, overrides)
    if "hardware.precision" not in trained.overridden:
        trained.request.hardware.precision = "32-true"  # as an export computes
    out = output_file(arguments.out, trained.folder, Output(RunFolder.at("."), "predictions.csv"))
    if arguments.out and out.folder.store.stat(out.name) and out.url in map(plain, names):
        raise InputError(f"--out {arguments.out} is one of the inputs; choose another place.")
    base = _base(names)
    with (
        trained.started("expkit.training.predicting.predict") as config,
        cached(store_at(base, config.storage), config.storage, cold=False) as store,
        out.folder.store.open_write(out.name) as file,  # first, to fail before the long part
    ):
        index = index_inputs(store, config, names)
        for note in index.notes:
            trained.display.say(note)
        parts = [trained.scratch / f"part-{rank}.csv" for rank in range(world_size(config))]
        options = {"parts": parts, "top": arguments.top, "for_task": [INPUT] * bool(index.assets)}
        bad = trained.run(store, {INPUT: index}, **options)
        for part in parts:
            with open(part, "rb") as rows:
                shutil.copyfileobj(rows, file)
        first_lines = _first_lines(parts)
    trained.say_damaged(bad)
    for line in first_lines:
        trained.display.say(line)
    inputs, step = count(len(index), "input"), trained.checkpoint.step
    trained.display.say(f"Predictions for {inputs}, by step {step}: {out.url}")
    return 0


def _base(names: list[str]) -> str:
    """Only a store in a bucket reads ahead. In any store, a URL or an absolute path is itself."""
    if all(protocol(name) == "gs" for name in names):
        return "/".join(plain(names[0]).split("/")[:3])
    return plain(".")


def _first_lines(parts: list[Path]) -> list[str]:
    lines: list[str] = []
    for part in parts:
        with open(part, encoding="utf-8", errors="replace") as rows:
            lines += itertools.islice(rows, 1 + SHOWN - len(lines))
    width = shutil.get_terminal_size().columns
    return [it if len(it) <= width else f"{it[: width - 3]}..." for it in map(str.rstrip, lines)]
