"""Changes of colour and sharpness on (H, W, 3) uint8 arrays, matching Pillow's.

Each returns a new array, because its input may be a view of the decoded cache.
"""

import math

import cv2
import numpy as np

_LEVELS = np.arange(256)
_SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13


def brightness(pixels: np.ndarray, factor: float) -> np.ndarray:
    return cv2.addWeighted(pixels, factor, pixels, 0, 0)


def contrast(pixels: np.ndarray, factor: float) -> np.ndarray:
    mean = int(cv2.mean(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))[0] + 0.5)
    return cv2.addWeighted(pixels, factor, pixels, 0, (1 - factor) * mean)


def saturation(pixels: np.ndarray, factor: float) -> np.ndarray:
    return cv2.addWeighted(pixels, factor, grey(pixels), 1 - factor, 0)


def sharpness(pixels: np.ndarray, factor: float) -> np.ndarray:
    smooth = pixels.copy()  # Pillow leaves the border as it is
    smooth[1:-1, 1:-1] = cv2.filter2D(pixels, -1, _SMOOTH)[1:-1, 1:-1]
    return cv2.addWeighted(pixels, factor, smooth, 1 - factor, 0)


def hue(pixels: np.ndarray, turns: float) -> np.ndarray:
    hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV_FULL)
    shift = np.zeros(pixels.shape[1:], np.uint8)  # a whole row, so that the addition is vectorised
    shift[:, 0] = int(turns * 255) % 256
    hsv += shift
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL)


def grey(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def blur(pixels: np.ndarray, sigma: float) -> np.ndarray:
    """Pillow's Gaussian blur: three passes of a box with fractional ends, here as one kernel."""
    variance = sigma**2 / 3
    radius = int((math.sqrt(12 * variance + 1) - 1) / 2)
    inner = 2 * radius + 1
    end = inner * (3 * variance - radius * (radius + 1)) / (6 * ((radius + 1) ** 2 - variance))
    box = np.array([end, *[1] * inner, end], np.float32) / (inner + 2 * end)
    kernel = np.convolve(np.convolve(box, box), box)
    return cv2.sepFilter2D(pixels, -1, kernel, kernel, borderType=cv2.BORDER_REFLECT)


def solarise(pixels: np.ndarray, threshold: float = 128) -> np.ndarray:
    """Inverts the levels from `threshold` up."""
    return pixels ^ ((pixels >= math.ceil(threshold)) * np.uint8(255))


def posterise(pixels: np.ndarray, bits: int) -> np.ndarray:
    return pixels & np.uint8(256 - (256 >> bits))


def autocontrast(pixels: np.ndarray) -> np.ndarray:
    """Stretches each channel over the whole range."""
    channels = []
    for channel in cv2.split(pixels):
        least, most, _, _ = cv2.minMaxLoc(channel)
        table = (_LEVELS - least) * 255 / (most - least) if most > least else _LEVELS
        channels.append(_look_up(channel, table))
    return cv2.merge(channels)


def equalise(pixels: np.ndarray) -> np.ndarray:
    """Flattens each channel's histogram."""
    channels = []
    for channel in cv2.split(pixels):
        counts = cv2.calcHist([channel], [0], None, [256], [0, 256]).ravel().astype(np.int64)
        step = (channel.size - counts[counts > 0][-1]) // 255
        table = (counts.cumsum() - counts + step // 2) // step if step else _LEVELS
        channels.append(_look_up(channel, table))
    return cv2.merge(channels)


def _look_up(channel: np.ndarray, table: np.ndarray) -> np.ndarray:
    return cv2.LUT(channel, table.clip(0, 255).astype(np.uint8))
