"""Any classifier of the torchvision library."""

from typing import Any

from torch import nn
from torchvision import models

from expkit.errors import InputError, suggest
from expkit.models.parts import head_of


def build(name: str, pretrained: bool, num_classes: int, image_size: int, **args: Any) -> nn.Module:
    if name not in (known := models.list_models(models)):
        raise InputError(f"torchvision has no model.name={name}. {suggest(name, known)}")
    weights = models.get_model_weights(name)["DEFAULT"]
    two_headed = name in ("googlenet", "inception_v3")
    if two_headed:  # what their weights imply, so that a checkpoint means the same without them
        args = {"transform_input": True, "init_weights": not pretrained} | args
    if name.startswith("vit_") and not pretrained:
        args = {"image_size": image_size} | args
    if pretrained or not num_classes:
        network = models.get_model(name, weights=weights if pretrained else None, **args)
        _replace_head(network, num_classes)
    else:
        network = models.get_model(name, num_classes=num_classes, **args)
    if two_headed:
        network.aux_logits = False
        network.aux1 = network.aux2 = network.AuxLogits = None
    preset = weights.transforms()
    network.pretrained_cfg = {
        "mean": preset.mean,
        "std": preset.std,
        "crop_pct": min(preset.crop_size[0] / preset.resize_size[0], 1.0),
        "interpolation": preset.interpolation.value,
    }
    return network


def _replace_head(network: nn.Module, num_classes: int) -> None:
    name, head = head_of(network)
    outputs, inputs = head.get_parameter("weight").shape[:2]
    if not num_classes:
        network.set_submodule(name, nn.Identity())
    elif outputs != num_classes and isinstance(head, nn.Conv2d):
        network.set_submodule(name, nn.Conv2d(inputs, num_classes, 1))
    elif outputs != num_classes:
        network.set_submodule(name, nn.Linear(inputs, num_classes))
