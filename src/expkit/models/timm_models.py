"""Any model of the timm library."""

from typing import Any

import timm
from torch import nn

from expkit.errors import InputError, suggest

_RESAMPLING = ("vision_transformer", "vision_transformer_hybrid", "deit", "eva")


def build(
    name: str,
    pretrained: bool,
    num_classes: int,
    image_size: int,
    any_size: bool = False,
    drop_path_rate: float | None = None,
    **args: Any,
) -> nn.Module:
    """With `any_size`, a ViT resamples its positions for pictures of other sizes."""
    architecture = name.partition(".")[0]
    if ":" not in name:  # not hf-hub:OWNER/MODEL
        if not timm.is_model(architecture):
            raise InputError(
                f"timm has no model.name={name}. {suggest(architecture, timm.list_models())}"
            )
        try:
            about = timm.get_pretrained_cfg(name)
        except RuntimeError:
            tagged = timm.list_pretrained(f"{architecture}.*")
            raise InputError(f"timm has no weights {name}. {suggest(name, tagged)}") from None
        if pretrained and not (about and about.has_weights):
            raise InputError(f"timm has no weights for {name}; set model.pretrained=false.")
        if about and about.fixed_input_size:
            args = {"img_size": image_size} | args
        if any_size and timm.models.is_model_in_modules(architecture, _RESAMPLING):
            args = {"dynamic_img_size": True} | args
    args["drop_path_rate"] = drop_path_rate  # timm takes None for the model's own
    return timm.create_model(name, pretrained=pretrained, num_classes=num_classes, **args)
