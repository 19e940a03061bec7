"""One view of each picture, for training or for evaluation.

A view splits its work in two. `decode` depends only on the bytes and the settings, so its result
may be cached. `collate` makes a batch, and item i's randomness comes from `rng(i)` alone; an item
may be read-only, and None gives zeros.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from expkit.config.augment import AugmentConfig
from expkit.data.pictures import geometry
from expkit.data.pictures.decode import decode
from expkit.data.pictures.policies import POLICIES
from expkit.data.pictures.transform import Transform

Items = Sequence[np.ndarray | None]
Generators = Callable[[int], np.random.Generator]


@dataclass
class TrainView:
    """A random resized crop, then a flip, the user's transform, the policy and erasing."""

    size: int
    augment: AugmentConfig

    def __post_init__(self) -> None:
        self._transform = Transform(self.augment.transform) if self.augment.transform else None

    def decode(self, data: bytes | memoryview) -> np.ndarray:
        # So many pixels that the smallest crop is not enlarged from a reduced picture.
        enough = int(self.size**2 / self.augment.crop_area[0])
        pixels = decode(data, min_side=self.size, min_pixels=enough)
        return pixels if self._crops_at_random else self._whole(pixels)

    def collate(self, items: Items, rng: Generators) -> dict[str, np.ndarray]:
        augment = self.augment
        changes = augment.flip or self._transform or POLICIES[augment.policy] or augment.erase
        if self._crops_at_random or changes:
            return _batch(items, self.size, lambda i, pixels: self._augmented(pixels, rng(i)))
        return _batch(items, self.size, lambda i, pixels: pixels)

    @property
    def _crops_at_random(self) -> bool:
        return self.augment.crop_area[0] < 1

    def _whole(self, pixels: np.ndarray) -> np.ndarray:
        crop = geometry.largest_crop(pixels, self.augment.crop_ratio)
        return self._resized(crop)

    def _resized(self, crop: np.ndarray) -> np.ndarray:
        return geometry.resize(crop, self.size, self.size, self.augment.interpolation)

    def _augmented(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        augment = self.augment
        if self._crops_at_random:
            crop = geometry.random_crop(pixels, augment.crop_area, augment.crop_ratio, rng)
            pixels = self._resized(crop)
        if rng.random() < augment.flip:
            pixels = geometry.flip(pixels)
        if self._transform:
            pixels = self._transform(pixels, rng)
            if pixels.shape[:2] != (self.size, self.size):
                pixels = self._resized(pixels)
        if policy := POLICIES[augment.policy]:
            pixels = policy(pixels, augment, rng)
        if rng.random() < augment.erase:
            pixels = geometry.erase(pixels, rng)
        return pixels


@dataclass
class EvalView:
    """The central square that covers `crop_share` of the short side."""

    size: int
    crop_share: float
    interpolation: str

    def decode(self, data: bytes | memoryview) -> np.ndarray:
        # Rounded down as timm does, but 224 / (224 / 232) must not come to 231.
        short_side = max(int(self.size / self.crop_share + 1e-6), self.size)
        # With twice the pixels needed, the result is very near that from a full-size decode.
        pixels = decode(data, min_side=2 * short_side)
        centre = geometry.resize_and_centre(pixels, short_side, self.size, self.interpolation)
        return np.ascontiguousarray(centre)

    def collate(self, items: Items, rng: Generators) -> dict[str, np.ndarray]:
        return _batch(items, self.size, lambda i, pixels: pixels)


def _batch(
    items: Items, size: int, view: Callable[[int, np.ndarray], np.ndarray]
) -> dict[str, np.ndarray]:
    images = np.empty((len(items), size, size, 3), np.uint8)
    for i, pixels in enumerate(items):
        images[i] = 0 if pixels is None else view(i, pixels)
    return {"images": images}
