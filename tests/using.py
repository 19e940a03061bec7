"""For the tests of the commands that use a trained model."""

import csv
import json
from pathlib import Path

from expkit.cli import main


def expkit(*words):
    """The exit code."""
    return main([str(word) for word in words])


def evaluated(run, out, *words):
    assert expkit("evaluate", run, *words, "--out", out) == 0
    return json.loads(Path(out).read_text())


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def predicted(run, out, *words):
    assert expkit("predict", run, *words, "--out", out) == 0
    return rows_of(out)


def probabilities(rows, classes="abc"):
    """For each row, in the order of `classes`."""
    places = range(1, len(classes) + 1)
    named = [{row[f"class_{n}"]: float(row[f"probability_{n}"]) for n in places} for row in rows]
    return [[shares[name] for name in classes] for shares in named]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
