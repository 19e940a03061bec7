"""Runs expkit and the stock script, and prints figures with their spread."""

import argparse
import contextlib
import io
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import expkit


def arguments_of(doc, repeats=3):
    parser = argparse.ArgumentParser(description=doc)
    parser.add_argument("folder", type=lambda path: str(Path(path).resolve()), help="has train/")
    parser.add_argument("--repeats", type=int, default=repeats)
    return parser.parse_args()


def ours(folder, *overrides):
    """One run with an empty cache, in a folder that is then removed."""
    with tempfile.TemporaryDirectory() as place, contextlib.redirect_stdout(io.StringIO()):
        fresh = [f"run.dir={place}/run", f"storage.cache_dir={place}/cache"]
        return expkit.train(["dataset=image_folder", f"dataset.path={folder}", *fresh, *overrides])[
            0
        ]


def stock(*words):
    """Samples a second over all epochs."""
    script = [sys.executable, Path(__file__).with_name("stock.py"), *map(str, words)]
    epochs = json.loads(subprocess.run(script, check=True, stdout=subprocess.PIPE).stdout)
    return sum(it["samples"] for it in epochs) / sum(it["seconds"] for it in epochs)


def rate(result):
    return sum(it.samples for it in result.epochs) / sum(it.seconds for it in result.epochs)


def compare(contenders, repeats, unit):
    """Runs them in turn, `repeats` times over, and prints each median against the first's."""
    figures = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, measure in contenders.items():
            figures[name].append(measure())
    base = statistics.median(next(iter(figures.values())))
    for name, values in figures.items():
        middle, spread = statistics.median(values), f"{min(values):,.2f} to {max(values):,.2f}"
        print(f"{name:<28}{middle:>10,.2f} {unit}  ({spread})  {middle / base:.3f}x", flush=True)
