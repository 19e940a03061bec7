"""From the `model` group to a network."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from expkit import targets
from expkit.config.model import ModelConfig
from expkit.errors import ExpkitError, InputError
from expkit.models import parts


def build_network(model: ModelConfig, **sizes: Any) -> nn.Module:
    """`sizes`, such as `num_classes`, go to the targets that declare them."""
    builder = targets.locate(model._target_, "model")
    if model.pretrained and not targets.accepts(builder, "pretrained"):
        raise InputError(
            f"model={model.name} has no hub weights; choose another, or model.pretrained=false."
        )
    custom = model.name == model._target_
    if not (custom or model._target_.startswith("expkit.")):
        model.channels_last = False  # another network's setting, and it would break `.view()`
    offered = sizes | {"pretrained": model.pretrained} | ({} if custom else {"name": model.name})
    try:
        network = targets.call(model._target_, "model", args=model.args, **offered)
    except OSError as error:
        if not model.pretrained:
            raise
        raise ExpkitError(
            f"The weights of {model.name} could not be fetched: {error}\n"
            "Check the network, or give a file of weights as model.init_from."
        ) from None
    if not isinstance(network, nn.Module):
        raise InputError(f"model._target_={model._target_} gave no torch.nn.Module.")
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and max(layer.stride) > 1:
            layer.forward = partial(_strided_convolution, layer)  # type: ignore[method-assign]
    if model.freeze:
        parts.freeze_all_but_head(network)
    if model.activation_checkpointing:
        parts.checkpoint_activations(network)
    return network


def _strided_convolution(layer: nn.Conv2d, maps: Tensor) -> Tensor:
    """In bf16 on a CPU, torch's gives garbage gradients for a map that is one pixel across."""
    if torch.is_autocast_enabled("cpu") and 1 in maps.shape[-2:]:
        with torch.autocast("cpu", enabled=False):
            return type(layer).forward(layer, maps.float())
    return type(layer).forward(layer, maps)
