"""EXIF orientation: how the stored pixels are turned to stand upright."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from expkit.data.pictures.tiles import Box


class Turn(NamedTuple):
    """Applied in this order."""

    swaps: bool = False  # rows become columns
    upends: bool = False
    mirrors: bool = False

    @staticmethod
    def of(image: Image.Image) -> "Turn":
        try:
            return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1), UPRIGHT)
        except Exception:  # damaged metadata leaves the pixels usable
            return UPRIGHT

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if self.swaps:
            pixels = cv2.transpose(pixels)
        if self.upends:
            pixels = cv2.flip(pixels, 0)
        return cv2.flip(pixels, 1) if self.mirrors else pixels

    def stored(self, box: Box, height: int, width: int) -> Box:
        """Where a box of the upright picture, which has this size, lies in the stored one."""
        top, left, bottom, right = box
        if self.upends:
            top, bottom = height - bottom, height - top
        if self.mirrors:
            left, right = width - right, width - left
        return Box(left, top, right, bottom) if self.swaps else Box(top, left, bottom, right)


UPRIGHT = Turn()
_TURNS = {
    2: Turn(mirrors=True),
    3: Turn(upends=True, mirrors=True),
    4: Turn(upends=True),
    5: Turn(swaps=True),
    6: Turn(swaps=True, mirrors=True),
    7: Turn(swaps=True, upends=True, mirrors=True),
    8: Turn(swaps=True, upends=True),
}
