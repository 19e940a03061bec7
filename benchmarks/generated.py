"""Inputs of unusual sizes, for the width rows."""

import csv
import random
import sys

import numpy as np
from PIL import Image

from inputs import enlarge, pack
from processes import ROOT, execute


def _resized(inputs, name, size, suffix, count, noise=0):
    def make(folder):
        rng = np.random.default_rng(0)
        for split, each in (("train", count), ("val", 1)):
            for kind in sorted((inputs.flowers() / split).iterdir()):
                (target := folder / split / kind.name).mkdir(parents=True)
                for file in sorted(kind.iterdir())[:each]:
                    pixels = np.asarray(Image.open(file).convert("RGB").resize(size), np.int16)
                    # Without a sensor's noise, an enlarged picture would be unduly quick to decode.
                    grain = rng.integers(-noise, noise + 1, (*pixels.shape[:2], 1), np.int16)
                    picture = Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8))
                    picture.save(target / f"{file.stem}{suffix}", quality=90)

    return inputs.made(name, make)


def pngs(inputs, count):
    source = _resized(inputs, "28-pixels", (28, 28), ".png", inputs.size(96, 4))
    return inputs.made(f"pngs-{count}", lambda it: enlarge(source, it, count, count // 50 + 10))


def jpegs(inputs):
    """The flowers are of ImageNet's size as they are."""
    return inputs.made("jpegs", lambda it: enlarge(inputs.flowers(), it, inputs.pictures, 120))


def photographs(inputs):
    source = _resized(inputs, "12-megapixels", (4000, 3000), ".jpg", inputs.size(4, 1), noise=6)
    return inputs.made("photographs", lambda it: enlarge(source, it, inputs.size(192, 48), 10))


def many_shards(inputs):
    def make(folder):
        source = pngs(inputs, inputs.size(50_000, 200))
        pack(source, folder, inputs.size(1000, 10))
        pack(source, folder, 2, "val")

    return inputs.made("many-shards", make)


def long_texts(inputs):
    """A table of texts of 10,000 characters, and a corpus of 50 MB."""
    play = (inputs.given("tinyshakespeare") / "input.txt").read_text()

    def make(folder):
        chance = random.Random(0)
        for split, rows in (("train", inputs.size(5000, 16)), ("val", inputs.size(32, 4))):
            with open(folder / f"{split}.csv", "w", newline="") as file:
                starts = chance.sample(range(len(play) - 10_000), rows)
                texts = ([play[it : it + 10_000], at % 2] for at, it in enumerate(starts))
                csv.writer(file).writerows([["text", "label"], *texts])
        (folder / "corpus.txt").write_text(play * inputs.size(45, 1))
        (folder / "val.txt").write_text(play[:50_000])

    return inputs.made("long-texts", make)


def census(inputs):
    script = ROOT / "examples/wide_and_deep/make_data.py"
    return inputs.made("census", lambda it: execute(sys.executable, script, it))


def sweep(inputs):
    """The folders of 200 finished jobs."""
    from made import grid, write_sweep

    axes = {
        "strategy": ["ddp", "fsdp"],
        "data": ["files_local", "wds_gcs"],
        "optimizer.lr": [0.1, 0.03, 0.01, 0.003, 0.001],
        "seed": range(inputs.size(10, 1)),
    }
    chance = random.Random(0)

    def figures(settings):
        return {"rate": chance.uniform(80, 120), "score": chance.uniform(0.7, 0.9), "steps": 2000}

    return inputs.made("sweep", lambda it: write_sweep(it, grid(axes), figures))
