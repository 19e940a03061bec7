"""How pictures are cropped and perturbed: for one view (`augment`), and for DINO's several."""

from dataclasses import dataclass
from typing import Any

from expkit.config.fields import AUTO, setting
from expkit.errors import InputError

MAX_MAGNITUDE = 30


@dataclass
class AugmentConfig:
    crop_area: list[float] = setting(
        [0.08, 1.0], "The least and the most of a picture's area that a training crop covers."
    )
    crop_ratio: list[float] = setting(
        [0.75, 1.3333], "The least and the most width over height of a training crop."
    )
    flip: float = setting(0.5, "The chance of mirroring left and right.", least=0, most=1)
    policy: str = setting(
        "none",
        "Random changes of shape and colour, after the crop.",
        words=["none", "randaugment", "trivialaugment"],
    )
    randaugment_ops: int = setting(2, "RandAugment's changes per picture.", least=1, most=20)
    randaugment_magnitude: int = setting(
        9, "The strength of RandAugment's changes.", least=0, most=MAX_MAGNITUDE
    )
    transform: dict[str, Any] | None = setting(
        None, "Your own change to each training picture: a `_target_` and its arguments."
    )
    erase: float = setting(0.0, "The chance of filling a rectangle with noise.", least=0, most=1)
    mixup: float = setting(0.0, "Mixup's alpha, often 0.2; 0 is off.", least=0)
    cutmix: float = setting(0.0, "CutMix's alpha, often 1; 0 is off.", least=0)
    eval_crop: float | int | str = setting(
        AUTO,
        "The share of the short side that evaluation keeps; `auto` is the model's own.",
        words=[AUTO],
        least=0.1,
        most=1,
    )
    interpolation: str = setting(
        AUTO, "The resizing filter; `auto` is the model's own.", words=[AUTO, "bilinear", "bicubic"]
    )

    def check(self) -> None:
        _check_range("augment.crop_area", self.crop_area, 1, "[0.08,1]")
        _check_range("augment.crop_ratio", self.crop_ratio, 100, "[0.75,1.33]")
        if self.transform is not None and "_target_" not in self.transform:
            raise InputError("augment.transform needs a _target_: a class, or a function's maker.")


@dataclass
class MultiCropConfig:
    global_size: int | str = setting(
        224, "The side of the two large views; `auto` is dataset.image_size.", words=[AUTO], least=1
    )
    global_area: list[float] = setting(
        [0.4, 1.0], "The least and the most of a picture's area in a large view."
    )
    local_views: int = setting(8, "How many small views each picture gives.", least=0)
    local_size: int | str = setting(
        96, "The side of the small views; `auto` is 3/7 of the large.", words=[AUTO], least=1
    )
    local_area: list[float] = setting(
        [0.05, 0.4], "The least and the most of a picture's area in a small view."
    )
    flip: float = setting(0.5, "The chance of mirroring a view.", least=0, most=1)
    jitter: float = setting(
        0.8, "The chance of changing brightness, contrast, saturation and hue.", least=0, most=1
    )
    grey: float = setting(0.2, "The chance of dropping a view's colour.", least=0, most=1)
    blur_sigma: list[float] = setting(
        [0.1, 2.0], "The least and the most standard deviation of the blur, in pixels."
    )
    solarise: float = setting(
        0.2, "The chance of inverting the second view's bright half.", least=0, most=1
    )

    def check(self, group: str = "task.views") -> None:
        """`group` is where these settings sit in the config, for the messages."""
        _check_range(f"{group}.global_area", self.global_area, 1, "[0.4,1]")
        _check_range(f"{group}.local_area", self.local_area, 1, "[0.05,0.4]")
        _check_range(f"{group}.blur_sigma", self.blur_sigma, 100, "[0.1,2]")


def _check_range(key: str, pair: list[float], most: float, example: str) -> None:
    if len(pair) != 2 or not 0 < pair[0] <= pair[1] <= most:
        raise InputError(
            f"{key}={list(pair)} must be [least,most] with 0 < least <= most <= {most}, "
            f"such as '{key}={example}'."
        )
