"""Crops, resizing and warps of (H, W, 3) uint8 arrays, as torchvision does them on Pillow."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch

from expkit.data.pictures.tiles import Box

_TRIES = 10
_LONGEST = 8  # short sides
# torch's x86 kernel resizes four channels. It takes as long to pad three as to resize them, while
# OpenCV pads them in no time. OpenCV's own resizing is not antialiased.
_PADDED = torch.backends.cpu.get_cpu_capability().startswith("AVX")


def resize(pixels: np.ndarray, height: int, width: int, interpolation: str) -> np.ndarray:
    """Returns `pixels` itself if it has that size already."""
    if pixels.shape[:2] == (height, width):
        return pixels
    # Either way this copies, so torch never sees a read-only array, which it warns about.
    source = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA) if _PADDED else pixels.copy()
    # Not `source[None]`: its stride of 0 hides from torch that the batch is channels_last.
    batch = torch.from_numpy(source.reshape(1, *source.shape).transpose(0, 3, 1, 2))
    mode = "bicubic" if interpolation == "bicubic" else "bilinear"
    batch = torch.nn.functional.interpolate(batch, (height, width), mode=mode, antialias=True)
    resized = batch.numpy()[0].transpose(1, 2, 0)
    return cv2.cvtColor(resized, cv2.COLOR_RGBA2RGB) if _PADDED else resized


def flip(pixels: np.ndarray) -> np.ndarray:
    return cv2.flip(pixels, 1)


def shear(pixels: np.ndarray, across: float, down: float) -> np.ndarray:
    """About the top left corner."""
    return _warp(pixels, np.array([[1, across, across / 2], [down, 1, down / 2]]))


def translate(pixels: np.ndarray, across: int, down: int) -> np.ndarray:
    return _warp(pixels, np.array([[1.0, 0, -across], [0, 1, -down]]))


def rotate(pixels: np.ndarray, degrees: float) -> np.ndarray:
    """Anticlockwise, about the centre."""
    height, width = pixels.shape[:2]
    return _warp(pixels, cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), -degrees, 1))


def _warp(pixels: np.ndarray, to_source: np.ndarray) -> np.ndarray:
    """What comes from outside the picture is black."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, to_source, (pixels.shape[1], pixels.shape[0]), flags=flags)


def crop(pixels: np.ndarray, box: Box) -> np.ndarray:
    return pixels[box.top : box.bottom, box.left : box.right]


def random_box(
    shape: Sequence[int], area: Sequence[float], ratio: Sequence[float], rng: np.random.Generator
) -> Box:
    """Drawn as RandomResizedCrop draws it."""
    return _draw_box(shape, area, ratio, rng) or largest_box(shape, ratio)


def erase(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A copy with noise in a rectangle drawn as RandomErasing draws it."""
    pixels = pixels.copy()
    if box := _draw_box(pixels.shape, (0.02, 1 / 3), (0.3, 1 / 0.3), rng):
        patch = crop(pixels, box)
        patch[:] = rng.integers(256, size=patch.shape, dtype=np.uint8)
    return pixels


def _draw_box(
    shape: Sequence[int], area: Sequence[float], ratio: Sequence[float], rng: np.random.Generator
) -> Box | None:
    height, width = shape[:2]
    down, across, *draws = rng.random(2 + 2 * _TRIES).tolist()
    for how_large, how_wide in zip(draws[::2], draws[1::2], strict=True):
        covered = height * width * (area[0] + how_large * (area[1] - area[0]))
        aspect = ratio[0] * (ratio[1] / ratio[0]) ** how_wide
        rows, columns = round(math.sqrt(covered / aspect)), round(math.sqrt(covered * aspect))
        if 0 < rows <= height and 0 < columns <= width:
            top, left = int(down * (height - rows + 1)), int(across * (width - columns + 1))
            return Box(top, left, top + rows, left + columns)
    return None


def largest_box(shape: Sequence[int], ratio: Sequence[float]) -> Box:
    """The largest central rectangle whose width over height is within `ratio`."""
    height, width = shape[:2]
    rows = max(min(height, round(width / ratio[0])), 1)
    columns = max(min(width, round(height * ratio[1])), 1)
    top, left = (height - rows) // 2, (width - columns) // 2
    return Box(top, left, top + rows, left + columns)


def resize_and_centre(
    pixels: np.ndarray, short_side: int, size: int, interpolation: str
) -> np.ndarray:
    """Resize(short_side), then CenterCrop(size)."""
    # A sliver would grow to gigabytes.
    pixels = crop(pixels, largest_box(pixels.shape, (1 / _LONGEST, _LONGEST)))
    height, width = (short_side * side // min(pixels.shape[:2]) for side in pixels.shape[:2])
    top, left = round((height - size) / 2), round((width - size) / 2)
    return resize(pixels, height, width, interpolation)[top : top + size, left : left + size]
