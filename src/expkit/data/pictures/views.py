"""One view of each picture, for training or for evaluation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from expkit.config.augment import AugmentConfig
from expkit.data.pictures import geometry
from expkit.data.pictures.decode import decode


@dataclass
class TrainView:
    size: int
    augment: AugmentConfig

    def decode(self, data: bytes | memoryview) -> np.ndarray:
        return decode(
            data, min_side=self.size, min_pixels=int(self.size**2 / self.augment.crop_area[0])
        )

    def collate(
        self, items: Sequence[np.ndarray | None], rng: Callable[[int], np.random.Generator]
    ) -> dict[str, np.ndarray]:
        images = np.zeros((len(items), self.size, self.size, 3), np.uint8)
        augment = self.augment
        for i, pixels in enumerate(items):
            if pixels is not None:
                draws = rng(i)
                crop = geometry.random_crop(pixels, augment.crop_area, augment.crop_ratio, draws)
                view = geometry.resize(crop, self.size, self.size, augment.interpolation)
                images[i] = cv2.flip(view, 1) if draws.random() < augment.flip else view
        return {"images": images}


@dataclass
class EvalView:
    size: int
    crop_share: float
    interpolation: str

    def decode(self, data: bytes | memoryview) -> np.ndarray:
        short_side = max(int(self.size / self.crop_share + 1e-6), self.size)
        pixels = decode(data, min_side=2 * short_side)
        return geometry.resize_and_centre(pixels, short_side, self.size, self.interpolation).copy()

    def collate(
        self, items: Sequence[np.ndarray | None], rng: Callable[[int], np.random.Generator]
    ) -> dict[str, np.ndarray]:
        images = np.zeros((len(items), self.size, self.size, 3), np.uint8)
        for i, pixels in enumerate(items):
            if pixels is not None:
                images[i] = pixels
        return {"images": images}
