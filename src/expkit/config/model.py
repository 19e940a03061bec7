"""The `model` group: the network."""

from dataclasses import dataclass
from typing import Any

from expkit.config.fields import AUTO, setting


@dataclass
class ModelConfig:
    name: str | None = setting(None, "The network's name in its library.")
    _target_: str = setting(
        "expkit.models.timm_models.build",
        "The class or function that makes it. It gets `args`, and those of `name`, `pretrained`, "
        "`num_classes` and `image_size` that it declares.",
    )
    kind: str = setting("images", "What it reads; must suit the task.")
    causal: bool | None = setting(
        None, "For text: whether it only looks back; null leaves that to its config.json."
    )
    args: dict[str, Any] = setting({}, "More arguments for `_target_`.")
    pretrained: bool = setting(False, "Start from the hub's weights.")
    init_from: str | None = setting(
        None, "Start from a run folder's best checkpoint, a checkpoint, or a file of weights."
    )
    freeze: bool = setting(False, "Train the head only.")
    mean: list[float] | str = setting(
        AUTO, "Subtracted from pixels in [0, 1]; `auto` is the model's own.", words=[AUTO]
    )
    std: list[float] | str = setting(AUTO, "Divides them; `auto` is the model's own.", words=[AUTO])
    channels_last: bool = setting(
        False, "Feed it in the layout that convolutions run fastest in; `.view()` may object."
    )
    activation_checkpointing: bool = setting(
        False, "Save memory by recomputing each block's activations in the backward pass."
    )
