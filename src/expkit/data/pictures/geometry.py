"""Cropping and antialiased resizing of (H, W, 3) uint8 arrays, as torchvision does on Pillow."""

import math
from collections.abc import Sequence

import numpy as np
import torch

_TRIES = 10
_LONGEST = 8  # short sides


def resize(pixels: np.ndarray, height: int, width: int, interpolation: str) -> np.ndarray:
    """Returns `pixels` itself if it has that size already."""
    if pixels.shape[:2] == (height, width):
        return pixels
    # torch would copy a crop anyway, and it warns about read-only arrays.
    batch = torch.from_numpy(np.require(pixels, requirements="CW")[None]).permute(0, 3, 1, 2)
    mode = "bicubic" if interpolation == "bicubic" else "bilinear"
    resized = torch.nn.functional.interpolate(batch, (height, width), mode=mode, antialias=True)
    return resized.numpy()[0].transpose(1, 2, 0)


def random_crop(
    pixels: np.ndarray, area: Sequence[float], ratio: Sequence[float], rng: np.random.Generator
) -> np.ndarray:
    """A view of a rectangle drawn as RandomResizedCrop draws it."""
    height, width = pixels.shape[:2]
    down, across, *draws = rng.random(2 + 2 * _TRIES).tolist()
    for how_large, how_wide in zip(draws[::2], draws[1::2], strict=True):
        covered = height * width * (area[0] + how_large * (area[1] - area[0]))
        aspect = ratio[0] * (ratio[1] / ratio[0]) ** how_wide
        rows, columns = round(math.sqrt(covered / aspect)), round(math.sqrt(covered * aspect))
        if 0 < rows <= height and 0 < columns <= width:
            top, left = int(down * (height - rows + 1)), int(across * (width - columns + 1))
            return pixels[top : top + rows, left : left + columns]
    return largest_crop(pixels, ratio)


def largest_crop(pixels: np.ndarray, ratio: Sequence[float]) -> np.ndarray:
    """A view of the largest central rectangle whose width over height is within `ratio`."""
    height, width = pixels.shape[:2]
    rows = max(min(height, round(width / ratio[0])), 1)
    columns = max(min(width, round(height * ratio[1])), 1)
    top, left = (height - rows) // 2, (width - columns) // 2
    return pixels[top : top + rows, left : left + columns]


def resize_and_centre(
    pixels: np.ndarray, short_side: int, size: int, interpolation: str
) -> np.ndarray:
    """Resize(short_side), then CenterCrop(size)."""
    pixels = largest_crop(pixels, (1 / _LONGEST, _LONGEST))  # a sliver would grow to gigabytes
    height, width = (short_side * side // min(pixels.shape[:2]) for side in pixels.shape[:2])
    top, left = round((height - size) / 2), round((width - size) / 2)
    return resize(pixels, height, width, interpolation)[top : top + size, left : left + size]
