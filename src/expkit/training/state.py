"""Everything that training changes, by names that no strategy alters."""

from typing import Any

import torch
from lightning import Trainer
from torch import Tensor

from expkit.errors import InputError
from expkit.runs.checkpoints import Checkpoint
from expkit.training import own_state
from expkit.training.averaging import Average
from expkit.training.tensor_files import TensorFile

WEIGHTS, OPTIMIZER, AVERAGE = "weights.", "optimizer.", "average."


def collect(trainer: Trainer, average: Average | None) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The live tensors, and the other values."""
    task = trainer.lightning_module
    state: dict[str, Any] = {WEIGHTS + name: it for name, it in task.state_dict().items()}
    moments = trainer.optimizers[0].state
    for name, weight in task.named_parameters():
        state |= {f"{OPTIMIZER}{name}.{key}": it for key, it in moments.get(weight, {}).items()}
    if average:
        state |= {AVERAGE + name: tensor for name, tensor in average.tensors.items()}
    values = {name: it for name, it in state.items() if not isinstance(it, Tensor)}
    values["precision"] = trainer.precision_plugin.state_dict()
    values["own"] = own_state.collect(trainer)
    return {name: it for name, it in state.items() if name not in values}, values


def restore(checkpoint: Checkpoint, trainer: Trainer, average: Average | None) -> None:
    task, file = trainer.lightning_module, TensorFile(checkpoint.folder.store)
    values = checkpoint.header.values
    tensors = {WEIGHTS + name: tensor for name, tensor in task.state_dict().items()}
    if average:
        tensors |= {AVERAGE + name: tensor for name, tensor in average.tensors.items()}
    check_names(checkpoint, WEIGHTS, tensors, file)
    optimizer = trainer.optimizers[0]
    weights = dict(task.named_parameters())
    # Only what was saved: a layer that has had no update yet has no moments.
    for stored in (name for name in (*file.contents, *values) if name.startswith(OPTIMIZER)):
        name, _, key = stored.removeprefix(OPTIMIZER).rpartition(".")
        weight = weights[name]
        if stored in values:
            optimizer.state[weight][key] = values[stored]
            continue
        if key != "step" and file.contents[stored].size == weight.shape:
            tensors[stored] = torch.empty_like(weight)  # sharded and laid out as the weight is
        else:
            on_device = key != "step" or optimizer.defaults.get("fused")
            tensors[stored] = file.empty(stored).to(weight.device if on_device else "cpu")
        optimizer.state[weight][key] = tensors[stored]
    file.fill(tensors)
    if values["precision"]:
        trainer.precision_plugin.load_state_dict(values["precision"])
    own_state.restore(trainer, values.get("own"))


def final_weights(checkpoint: Checkpoint, prefix: str = "") -> dict[str, Tensor]:
    """The task's tensors under `prefix`, whole: the moving averages, where the run kept any."""
    file = TensorFile(checkpoint.folder.store)
    chosen = {
        stored.removeprefix(kind + prefix): stored
        for kind in (WEIGHTS, AVERAGE)
        for stored in file.contents
        if stored.startswith(kind + prefix)
    }
    loaded = file.fill({stored: file.empty(stored) for stored in chosen.values()})
    return {name: loaded[stored] for name, stored in chosen.items()}


def check_names(
    checkpoint: Checkpoint, prefix: str, tensors: dict[str, Tensor], file: TensorFile
) -> None:
    ours, theirs = (
        {n for n in names if n.startswith(prefix)} for names in (tensors, file.contents)
    )
    if odd := sorted(ours ^ theirs):
        raise InputError(
            f"The model no longer matches the checkpoint {checkpoint.folder.url}: "
            f"{len(odd)} tensors are in only one of them, such as {odd[0].removeprefix(prefix)}."
        )
