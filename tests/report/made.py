"""Run folders as a launcher leaves them, with figures that a test chooses."""

import csv
import io
import itertools
import json
import math
import random
from dataclasses import dataclass
from pathlib import Path

from expkit.config.schema import Config, to_tree
from expkit.runs.folder import CONFIG, METRICS, PROVENANCE, REQUEST, RunFolder
from expkit.runs.result import Epoch, Monitor, Result, Status, Timing
from expkit.runs.sweep import Manifest

NEW_YEAR = 1_767_225_600.0


def tree_of(settings):
    """The config of these overrides. A group's option sets several keys, as its YAML would."""
    keys = {"model.name": "small_cnn", "dataset.name": "shapes"}
    for key, value in settings.items():
        if key == "data":
            layout, storage = value.split("_")
            keys |= {"data.layout": layout, "storage.name": storage}
            keys |= {"storage._target_": f"expkit.storage.{storage}.open_{storage}"}
        elif key in ("strategy", "model"):
            keys |= {f"{key}.name": value, f"{key}._target_": f"expkit.{key}.{value}"}
        else:
            keys[key] = value
    tree = to_tree(Config())
    for key, value in keys.items():
        *sections, name = key.split(".")
        section = tree
        for inner in sections:
            section = section[inner]
        section[name] = value
    return tree


def result_of(rate=100.0, score=0.9, storage=0.0, decoding=0.0, communication=0.0, **fields):
    timing = Timing(1.2, 0.3, 0.6, 9.0, rate, storage, decoding, communication)
    usual = {
        "status": Status.COMPLETE,
        "world_size": 1,
        "steps": 40,
        "metrics": {"train/loss": 1.05 - score, "val/accuracy": score, "val/samples": 101},
        "epochs": [Epoch(960 / rate, 960, rate, storage + decoding)] * 2,
        "data_fingerprint": "f00dfeed0123456789",
        "monitor": Monitor("val/accuracy", "max", score, 40),
        "timing": timing,
        "hardware": "2 cores of a test CPU",
        "caches": {"bytes": "cold", "decoded": "off", "page": "as found"},
        "started": NEW_YEAR,
        "seconds": 12.0,
    }
    return Result(**(usual | fields))


def write_run(folder, settings, code="c0de", settled=None, **figures):
    folder = folder if isinstance(folder, RunFolder) else RunFolder.at(str(folder))
    result = result_of(**figures)
    settings = settings | {"run.dir": folder.url}
    folder.write_tree(REQUEST, tree_of(settings))
    folder.write_tree(CONFIG, tree_of(settings | (settled or {})))
    folder.write_json(PROVENANCE, {"format": 1, "code": code, "git": None})
    if result.steps:
        folder.store.write(METRICS, _curve(result, random.Random(folder.url)).encode())
    folder.write_result(result)
    folder.write_status(result.status)
    return folder


def _curve(result, chance):
    lines = ["step,epoch,lr,train/loss,val/accuracy"]
    for step in range(1, result.steps + 1):
        left = math.exp(-4 * step / result.steps)
        loss = (result.metrics.get("train/loss", 1) + 2 * left) * chance.uniform(0.95, 1.05)
        validated = step % max(1, result.steps // 8) == 0
        accuracy = result.metrics.get("val/accuracy", 0) * (1 - left) if validated else ""
        lines.append(f"{step},0,0.1,{loss},{accuracy}")
    return "\n".join(lines) + "\n"


def grid(axes):
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def write_sweep(folder, jobs, figures=lambda settings: {}, published=(), manifest=True):
    """`figures` gives each job's arguments for `write_run`."""
    folder = folder if isinstance(folder, RunFolder) else RunFolder.at(str(folder))
    for at, settings in enumerate(jobs):
        write_run(folder.child(str(at)), settings, **figures(settings))
    if manifest:
        listed = {str(at): [f"{k}={v}" for k, v in job.items()] for at, job in enumerate(jobs)}
        Manifest(listed, list(published)).write(folder)
    return folder


@dataclass
class Report:
    folder: Path
    terminal: str

    def text(self, suffix):
        return (self.folder / f"report.{suffix}").read_text(encoding="utf-8")

    @property
    def said(self):
        """The terminal's text, without its line breaks and padding."""
        return " ".join(self.terminal.split())

    @property
    def csv(self):
        return list(csv.DictReader(io.StringIO(self.text("csv"))))

    @property
    def records(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return [json.loads(line, parse_constant=refuse) for line in self.text("jsonl").splitlines()]

    def table(self, title):
        """A Markdown table's lines, by header."""
        section = self.text("md").split(f"\n## {title}")[1].split("\n## ")[0]
        lines = [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("| ")]
        return [dict(zip(lines[0], line, strict=True)) for line in lines[2:]]
