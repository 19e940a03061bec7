"""One view of each picture, for training or for evaluation.

A view splits its work in two. `decode` depends only on the bytes and the settings, so its result
may be cached. `collate` makes a batch, and item i's randomness comes from `rng(i)` alone; an item
may be read-only, and None gives zeros.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from expkit.config.augment import AugmentConfig
from expkit.data.batches import Generators
from expkit.data.pictures import geometry
from expkit.data.pictures.decode import Jpeg, decode
from expkit.data.pictures.policies import POLICIES
from expkit.data.pictures.tiles import Box
from expkit.data.pictures.transform import Transform

Items = Sequence[np.ndarray | None]


class Finished(NamedTuple):
    pixels: np.ndarray


@dataclass
class TrainView:
    """A random resized crop, then a flip, the user's transform, the policy and erasing."""

    size: int
    augment: AugmentConfig

    def __post_init__(self) -> None:
        self._transform = Transform(self.augment.transform) if self.augment.transform else None

    @property
    def crops_at_random(self) -> bool:
        return self.augment.crop_area[0] < 1

    def decode(self, data: bytes | memoryview) -> np.ndarray:
        pixels = decode(data, **self._enough)
        if self.crops_at_random:
            return pixels
        box = geometry.largest_box(pixels.shape, self.augment.crop_ratio)
        return self._resized(geometry.crop(pixels, box))

    def finish(self, sample: np.ndarray | bytes | memoryview, rng: np.random.Generator) -> Any:
        if isinstance(sample, np.ndarray):
            return Finished(self._augmented(sample, rng))
        if not (jpeg := Jpeg.of(sample, **self._enough)):
            return self.finish(self.decode(sample), rng)
        box = self._box(jpeg.shape, rng)
        if (crop := jpeg.crop(box)) is None:
            crop = geometry.crop(self.decode(sample), box)
        return Finished(self._changed(self._resized(crop), rng))

    def collate(self, items: Sequence[Any], rng: Generators) -> dict[str, np.ndarray]:
        augment = self.augment
        changes = augment.flip or self._transform or POLICIES[augment.policy] or augment.erase
        if not (self.crops_at_random or changes):
            return _unchanged(items, self.size)

        def view(i: int, item: np.ndarray | Finished) -> np.ndarray:
            return item.pixels if isinstance(item, Finished) else self._augmented(item, rng(i))

        return _batch(items, self.size, view)

    @property
    def _enough(self) -> dict[str, int]:
        """So many pixels that the smallest crop is not enlarged from a reduced picture."""
        return {"min_side": self.size, "min_pixels": int(self.size**2 / self.augment.crop_area[0])}

    def _box(self, shape: Sequence[int], rng: np.random.Generator) -> Box:
        return geometry.random_box(shape, self.augment.crop_area, self.augment.crop_ratio, rng)

    def _resized(self, crop: np.ndarray) -> np.ndarray:
        return geometry.resize(crop, self.size, self.size, self.augment.interpolation)

    def _augmented(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.crops_at_random:
            pixels = self._resized(geometry.crop(pixels, self._box(pixels.shape, rng)))
        return self._changed(pixels, rng)

    def _changed(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        augment = self.augment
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
        return _unchanged(items, self.size)


def _unchanged(items: Items, size: int) -> dict[str, np.ndarray]:
    if isinstance(items, np.ndarray):
        return {"images": items}
    return _batch(items, size, lambda i, pixels: pixels)


def _batch(
    items: Sequence[Any], size: int, view: Callable[[int, Any], np.ndarray]
) -> dict[str, np.ndarray]:
    images = np.empty((len(items), size, size, 3), np.uint8)
    for i, pixels in enumerate(items):
        images[i] = 0 if pixels is None else view(i, pixels)
    return {"images": images}
