"""`augment.transform`: the user's own change to a picture."""

from typing import Any

import numpy as np
from PIL import Image

from expkit import targets
from expkit.data.seeding import reseed_from
from expkit.errors import InputError


class Transform:
    """The user's callable takes and gives a Pillow image, as torchvision's transforms do."""

    def __init__(self, node: dict[str, Any]) -> None:
        self._name, self._change = node["_target_"], targets.build(node, "augment.transform")

    def __call__(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        reseed_from(rng)
        changed = self._change(Image.fromarray(pixels))
        if not isinstance(changed, Image.Image):
            raise InputError(
                f"augment.transform={self._name} must return a Pillow image, not a "
                f"{type(changed).__name__}. Leave out ToTensor and Normalize; set model.mean and "
                "model.std instead."
            )
        return np.array(changed.convert("RGB"))
