"""RandAugment and TrivialAugment (wide), with torchvision's operations and ranges."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from expkit.config.augment import MAX_MAGNITUDE, AugmentConfig
from expkit.data.pictures import colour, geometry


class Amounts(NamedTuple):
    """How far each kind of operation goes."""

    shear: float
    shift: float  # pixels
    degrees: float
    enhance: float
    lost_bits: float
    inverted_levels: float = 255

    def times(self, strength: float) -> "Amounts":
        return Amounts(*(amount * strength for amount in self))


OPERATIONS: dict[str, Callable[[np.ndarray, Amounts], np.ndarray]] = {
    "Identity": lambda pixels, by: pixels,
    "ShearX": lambda pixels, by: geometry.shear(pixels, by.shear, 0),
    "ShearY": lambda pixels, by: geometry.shear(pixels, 0, by.shear),
    "TranslateX": lambda pixels, by: geometry.translate(pixels, int(by.shift), 0),
    "TranslateY": lambda pixels, by: geometry.translate(pixels, 0, int(by.shift)),
    "Rotate": lambda pixels, by: geometry.rotate(pixels, by.degrees),
    "Brightness": lambda pixels, by: colour.brightness(pixels, 1 + by.enhance),
    "Color": lambda pixels, by: colour.saturation(pixels, 1 + by.enhance),
    "Contrast": lambda pixels, by: colour.contrast(pixels, 1 + by.enhance),
    "Sharpness": lambda pixels, by: colour.sharpness(pixels, 1 + by.enhance),
    "Posterize": lambda pixels, by: colour.posterise(pixels, 8 - round(abs(by.lost_bits))),
    "Solarize": lambda pixels, by: colour.solarise(pixels, 255 - abs(by.inverted_levels)),
    "AutoContrast": lambda pixels, by: colour.autocontrast(pixels),
    "Equalize": lambda pixels, by: colour.equalise(pixels),
}
_CHOICES = tuple(OPERATIONS.values())


def randaugment(pixels: np.ndarray, augment: AugmentConfig, rng: np.random.Generator) -> np.ndarray:
    most = Amounts(shear=0.3, shift=len(pixels) * 150 / 331, degrees=30, enhance=0.9, lost_bits=4)
    for _ in range(augment.randaugment_ops):
        pixels = _any_operation(pixels, most, augment.randaugment_magnitude, rng)
    return pixels


def trivialaugment(
    pixels: np.ndarray, augment: AugmentConfig, rng: np.random.Generator
) -> np.ndarray:
    most = Amounts(shear=0.99, shift=32, degrees=135, enhance=0.99, lost_bits=6)
    return _any_operation(pixels, most, int(rng.integers(MAX_MAGNITUDE + 1)), rng)


POLICIES = {"none": None, "randaugment": randaugment, "trivialaugment": trivialaugment}


def _any_operation(
    pixels: np.ndarray, most: Amounts, magnitude: int, rng: np.random.Generator
) -> np.ndarray:
    operation = _CHOICES[rng.integers(len(_CHOICES))]
    sign = 1 if rng.random() < 0.5 else -1
    return operation(pixels, most.times(sign * magnitude / MAX_MAGNITUDE))
