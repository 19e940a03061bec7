"""What tasks on pictures share: the model's own preprocessing, done on the device."""

from typing import Any

import torch
from torch import Tensor, nn

from expkit.config.fields import AUTO
from expkit.data.pictures.views import EvalView
from expkit.errors import InputError
from expkit.tasks.base import Setup

_IMAGENET = {
    "mean": (0.485, 0.456, 0.406),
    "std": (0.229, 0.224, 0.225),
    "crop_pct": 0.875,
    "interpolation": "bilinear",
}


class Pixels(nn.Module):
    """Turns (N, H, W, 3) uint8 into the normalised (N, 3, H, W) that `network` expects."""

    scale: Tensor
    shift: Tensor

    def __init__(self, given: Setup, network: nn.Module) -> None:
        super().__init__()
        model, augment = given.model, given.augment
        own: dict[str, Any] = _IMAGENET | getattr(network, "pretrained_cfg", {})
        model.mean = list(own["mean"]) if model.mean == AUTO else model.mean
        model.std = list(own["std"]) if model.std == AUTO else model.std
        if augment.eval_crop == AUTO:
            augment.eval_crop = min(float(own["crop_pct"]), 1.0)
        if augment.interpolation == AUTO:
            augment.interpolation = "bilinear" if own["interpolation"] == "bilinear" else "bicubic"
        if {len(model.mean), len(model.std)} - {1, 3}:
            raise InputError(
                "model.mean and model.std take one number, or one for each of R, G, B."
            )
        mean, std = torch.tensor(model.mean).expand(3), torch.tensor(model.std).expand(3)
        self.register_buffer("scale", 1 / (255 * std), persistent=False)
        self.register_buffer("shift", -mean / std, persistent=False)
        self.layout = torch.channels_last if model.channels_last else torch.contiguous_format
        if model.channels_last:
            network.to(memory_format=torch.channels_last)
        self.eval_view = EvalView(
            given.dataset.image_size, float(augment.eval_crop), augment.interpolation
        )
        self.description = {
            "image_size": given.dataset.image_size,
            "crop_share": augment.eval_crop,
            "interpolation": augment.interpolation,
            "mean": model.mean,
            "std": model.std,
        }

    def forward(self, pictures: Tensor) -> Tensor:
        width = pictures.shape[2]
        # By whole rows, since a last dimension of 3 is too short to vectorise.
        rows = pictures.flatten(2).to(self.scale.dtype)
        scale, shift = (it.expand(width, 3).flatten() for it in (self.scale, self.shift))
        rows = rows.mul_(scale).add_(shift)
        return rows.view(pictures.shape).permute(0, 3, 1, 2).contiguous(memory_format=self.layout)
