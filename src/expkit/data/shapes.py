"""The built-in `shapes` set: real JPEG files and shards, made on first use."""

import colorsys
import io
import math
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image, ImageDraw

from expkit.config.dataset import DatasetConfig
from expkit.data.indexing import index_dataset
from expkit.data.indexing.keeping import fingerprint, making
from expkit.data.indexing.names import OWN_FOLDER
from expkit.data.shard_writer import write_shards
from expkit.errors import InputError
from expkit.storage.store import Store

SIDE = 64
SIZES = {"train": 1920, "val": 240}
MARKER = f"{OWN_FOLDER}/shapes"
SMOOTHING = 2  # drawn this many times as large, for soft edges

CLASSES = ("circle", "cross", "square", "triangle")


def make(store: Store, dataset: DatasetConfig, cache: Path) -> None:
    """Writes the default layout, whatever parts of it `dataset` selects."""
    if _is_whole(store):
        return
    # The marker is looked for last, since whoever writes these folders writes it first.
    if any(len(store.list(name)) for name in (*SIZES, "shards")) and store.get(MARKER) is None:
        raise InputError(
            f"{store.url} holds other data, and dataset={dataset.name} would write its own "
            "pictures there. To train on yours, use dataset=image_folder."
        )
    # On a disk the lock lies with the data, which runs may share while their caches differ.
    lock = cache / "locks" / fingerprint(store.identity) if store.remote else store.url_of(MARKER)
    with making(Path(lock)):
        if _is_whole(store):
            return
        store.write(MARKER, b"started")
        names = [
            f"{split}/{CLASSES[i % len(CLASSES)]}/{i:04d}.jpg"
            for split, size in SIZES.items()
            for i in range(size)
        ]
        with ThreadPoolExecutor(32 if store.remote else 1) as pool:
            list(pool.map(lambda name: store.write(name, _picture(name)), names))
        layout = DatasetConfig(
            train_shards="shards/train-{000000..000007}.tar",
            val_shards="shards/val-{000000..000002}.tar",
        )
        write_shards(store, layout, index_dataset(store, layout, "files", cache), seed=0)
        store.write(MARKER, b"complete")


def _is_whole(store: Store) -> bool:
    # `rm -r *` spares the marker, which is hidden.
    parts = ("train/circle/0000.jpg", "val/circle/0000.jpg", "shards/train-000000.tar")
    return store.get(MARKER) == b"complete" and all(map(store.stat, parts))


def _picture(name: str) -> bytes:
    """A bright shape on a dark ground. The name decides everything."""
    chance = random.Random(name)
    side = SIDE * SMOOTHING
    radius = chance.uniform(0.24, 0.34) * side
    x, y = (side / 2 + chance.uniform(-0.1, 0.1) * side for _ in "xy")
    image = Image.new("RGB", (side, side), _colour(chance, 0.05, 0.25))
    draw, ink = ImageDraw.Draw(image), _colour(chance, 0.8, 1.0)

    def box(width: float, height: float) -> tuple[float, float, float, float]:
        return x - width * radius, y - height * radius, x + width * radius, y + height * radius

    match name.split("/")[1]:
        case "circle":
            draw.ellipse(box(1, 1), fill=ink)
        case "cross":
            draw.rectangle(box(1, 0.25), fill=ink)
            draw.rectangle(box(0.25, 1), fill=ink)
        case "square":
            draw.rectangle(box(0.85, 0.85), fill=ink)
        case "triangle":
            left, top, right, bottom = box(1, math.sqrt(3) / 2)
            draw.polygon([(x, top), (right, bottom), (left, bottom)], fill=ink)
    out = io.BytesIO()
    image.reduce(SMOOTHING).save(out, "JPEG", quality=90)
    return out.getvalue()


def _colour(chance: random.Random, darkest: float, brightest: float) -> tuple[int, ...]:
    hue, saturation = chance.random(), chance.uniform(0.2, 0.7)
    rgb = colorsys.hsv_to_rgb(hue, saturation, chance.uniform(darkest, brightest))
    return tuple(round(255 * value) for value in rgb)
