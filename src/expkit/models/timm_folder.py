"""The config.json with which timm loads a folder, as `local-dir:FOLDER`."""

import json
from pathlib import Path
from typing import Any

from torch import nn

from expkit.config.model import ModelConfig


def write_timm_config(
    folder: Path,
    network: nn.Module,
    model: ModelConfig,
    classes: list[str],
    preprocessing: dict[str, Any],
) -> None:
    """Writes nothing for a network that timm could not build from plain values."""
    if model._target_ != ModelConfig._target_ or "_target_" in json.dumps(model.args):
        return
    from timm.models._hub import save_config_for_hf

    own: Any = network
    size, path = preprocessing["image_size"], folder / "config.json"
    sized = {"img_size": size} if own.pretrained_cfg.get("fixed_input_size") else {}
    labels = {"label_names": classes} if own.num_classes else {}
    save_config_for_hf(own, str(path), labels, sized | model.args)
    config = json.loads(path.read_text())
    about = config["pretrained_cfg"]
    for key in ("test_input_size", "test_crop_pct", "label_offset"):  # those of the hub's weights
        about.pop(key, None)
    about |= {key: preprocessing[key] for key in ("interpolation", "mean", "std")}
    about |= {
        "input_size": [3, size, size],
        "crop_pct": preprocessing["crop_share"],
        "crop_mode": "center",
        "num_classes": own.num_classes,
        "custom_load": False,
    }
    path.write_text(json.dumps(config, indent=1) + "\n")
