"""`model.init_from`: a network's first weights, from a run, a checkpoint or a file."""

import io
import json
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor, nn

from expkit.config.fields import AUTO
from expkit.config.model import ModelConfig
from expkit.config.storage import StorageConfig
from expkit.errors import InputError
from expkit.models.parts import head_of
from expkit.runs import checkpoints
from expkit.runs.folder import RunFolder
from expkit.training.state import final_weights

EXPORTED = "model.safetensors"
_WRAPPERS = ("module.", "_orig_mod.", "model.", "net.", "backbone.")


class Initial(NamedTuple):
    source: str
    weights: dict[str, Tensor]
    classes: list[str] | None = None  # where the source says
    preprocessing: dict[str, Any] | None = None


def adopt_normalisation(model: ModelConfig, preprocessing: dict[str, Any] | None) -> None:
    """Weights expect the pixels that they were trained on, unless the user says otherwise."""
    for key in ("mean", "std"):
        if getattr(model, key) == AUTO and preprocessing and key in preprocessing:
            setattr(model, key, preprocessing[key])


def load_initial_weights(network: nn.Module, initial: Initial, classes: list[str] | None) -> str:
    """Returns a note for the user. The head is left as it is where the classes differ.

    `classes` is None for a network that has no head.
    """
    source, weights, their_classes, _ = initial
    own = network.state_dict()
    for prefix in _WRAPPERS:
        if not own.keys() & weights.keys():
            weights = {name.removeprefix(prefix): tensor for name, tensor in weights.items()}
    prefixes = () if classes is None else (f"{head_of(network)[0]}.",)
    head = {name for name in own if name.startswith(prefixes)}
    unfit = {name for name in own if name not in weights or weights[name].shape != own[name].shape}
    if odd := sorted(name for name in unfit - head if "num_batches_tracked" not in name):
        raise InputError(
            f"model.init_from={source} is not this model: {len(odd)} of {len(own)} tensors are "
            f"missing or of another shape, such as {odd[0]}."
        )
    fresh_head = bool(unfit & head) or bool(head and their_classes not in (None, classes))
    skipped = unfit | (head if fresh_head else set())
    network.load_state_dict({name: weights[name] for name in own.keys() - skipped}, strict=False)
    return f"The weights start from {source}{', with a new head' * fresh_head}."


def read_initial(location: str, storage: StorageConfig) -> Initial:
    source = RunFolder.at(location, storage)
    parent, _, name = source.url.rpartition("/")
    store = RunFolder.at(parent or "/", source.storage).store
    file = next(filter(store.stat, (f"{name}/{EXPORTED}", name)), None)
    if file is None:
        checkpoint = checkpoints.choose(source)
        about = checkpoint.header
        weights = final_weights(checkpoint, about.network)
        return Initial(location, weights, about.classes, about.preprocessing)
    data = store.get(file) or b""
    try:
        if file.endswith(".safetensors"):
            header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
            ours = header.get("__metadata__", {})
            stated = (json.loads(ours.get(key, "null")) for key in ("classes", "preprocessing"))
            return Initial(location, safetensors.torch.load(data), *stated)
        saved = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        saved = next((saved[key] for key in ("state_dict", "model") if key in saved), saved)
        return Initial(location, {name: it for name, it in saved.items() if isinstance(it, Tensor)})
    except Exception as error:  # damaged or unsafe files raise errors of many types
        raise InputError(
            f"model.init_from={source.url} is not a file of plain weights "
            f"({type(error).__name__}); save the state dict alone, or as safetensors."
        ) from None
