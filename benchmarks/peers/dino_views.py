"""DINO's views from expkit, Pillow and torchvision v2, on one core.

Every pipeline starts from bytes in memory and ends with a batch of uint8 views. A pass is timed
in CPU time, so that other work on the machine matters less.
"""

import io
import random
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch
import torchvision
from PIL import Image, ImageFilter
from torchvision import transforms as v1
from torchvision.transforms import v2

from expkit.config.augment import MultiCropConfig
from expkit.data.pictures.multicrop import MultiCrop

Pipeline = Callable[[list[bytes]], object]
BATCH = 16


def with_expkit(config: MultiCropConfig) -> Pipeline:
    view = MultiCrop(config)

    def run(files: list[bytes]) -> object:
        seed = random.getrandbits(32)
        items = [view.decode(data) for data in files]
        return view.collate(items, lambda i: np.random.default_rng([seed, i]))

    return run


def with_pillow(config: MultiCropConfig) -> Pipeline:
    def blur(image: Image.Image) -> Image.Image:
        return image.filter(ImageFilter.GaussianBlur(random.uniform(*config.blur_sigma)))

    def read(data: bytes) -> Image.Image:
        return Image.open(io.BytesIO(data)).convert("RGB")

    return recipe(config, v1, read, blur, v1.PILToTensor())


def with_v2(config: MultiCropConfig) -> Pipeline:
    def read(data: bytes) -> torch.Tensor:
        encoded = torch.frombuffer(bytearray(data), dtype=torch.uint8)
        return torchvision.io.decode_image(encoded, mode="RGB")

    return recipe(config, v2, read, v2.GaussianBlur(9, config.blur_sigma), v2.Identity())


def recipe(config: MultiCropConfig, library, read, blur, to_tensor) -> Pipeline:
    """The published recipe, in either generation of torchvision's transforms."""

    def view(size: int, area: list[float], blur_chance: float, *more):
        bicubic = v1.InterpolationMode.BICUBIC
        steps = [
            library.RandomResizedCrop(size, area, interpolation=bicubic),
            library.RandomHorizontalFlip(config.flip),
            library.RandomApply([library.ColorJitter(0.4, 0.4, 0.2, 0.1)], config.jitter),
            library.RandomGrayscale(config.grey),
            library.RandomApply([blur], blur_chance),
        ]
        return library.Compose([*steps, *more, to_tensor])

    solarise = library.RandomSolarize(128, config.solarise)
    views = [
        view(config.global_size, config.global_area, 1.0),
        view(config.global_size, config.global_area, 0.1, solarise),
        *[view(config.local_size, config.local_area, 0.5)] * config.local_views,
    ]

    def run(files: list[bytes]) -> object:
        pictures = [read(data) for data in files]
        return [torch.stack([make(picture) for picture in pictures]) for make in views]

    return run


def pictures_per_second(library: str, folder: str, count: int) -> float:
    paths = random.Random(0).sample(sorted(Path(folder).glob("train/*/*")), count)
    files = [path.read_bytes() for path in paths]
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    builders = {"expkit": with_expkit, "Pillow": with_pillow, "torchvision v2": with_v2}
    pipeline = builders[library](MultiCropConfig(global_size=224, local_size=96))
    pipeline(files[:BATCH])
    start = time.process_time()
    for first in range(0, len(files), BATCH):
        pipeline(files[first : first + BATCH])
    return len(files) / (time.process_time() - start)
