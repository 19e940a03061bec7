"""The state of users' code: callbacks, schedulers, and what `on_save_checkpoint` adds."""

import base64
import io
import pickle
from typing import Any

import torch
from lightning import Callback, Trainer

from expkit.errors import InputError

MOST_BYTES = 16 << 20  # it lies in the checkpoint's header, which many commands read


def callbacks_of(trainer: Trainer) -> list[Callback]:
    return trainer.callbacks  # type: ignore[attr-defined]


def collect(trainer: Trainer) -> str | None:
    state: dict[str, Any] = {}
    if callbacks := {it.state_key: own for it in callbacks_of(trainer) if (own := it.state_dict())}:
        state["callbacks"] = callbacks
    if schedulers := [each.scheduler.state_dict() for each in trainer.lr_scheduler_configs]:
        state["lr_schedulers"] = schedulers
    state |= (shown := _shown(trainer))
    for callback in callbacks_of(trainer):
        callback.on_save_checkpoint(trainer, trainer.lightning_module, state)
    trainer.lightning_module.on_save_checkpoint(state)
    state = {key: value for key, value in state.items() if key not in shown}
    if not state:
        return None
    torch.save(state, file := io.BytesIO())
    if file.tell() > MOST_BYTES:
        raise InputError(
            f"Callbacks and on_save_checkpoint may keep {MOST_BYTES >> 20} MiB, not "
            f"{file.tell() >> 20}. Register large tensors as buffers of the model."
        )
    text = base64.b64encode(file.getvalue()).decode()
    _read(text)  # now, rather than when a resume depends on it
    return text


def restore(trainer: Trainer, text: str | None) -> None:
    if text is None:
        return
    state = _read(text) | _shown(trainer)
    for callback in callbacks_of(trainer):
        callback.on_load_checkpoint(trainer, trainer.lightning_module, state)
        if own := state.get("callbacks", {}).get(callback.state_key):
            callback.load_state_dict(own)
    schedulers = state.get("lr_schedulers", [])
    for each, saved in zip(trainer.lr_scheduler_configs, schedulers, strict=True):
        each.scheduler.load_state_dict(saved)
    trainer.lightning_module.on_load_checkpoint(state)


def _shown(trainer: Trainer) -> dict[str, Any]:
    """What hooks expect to find in a checkpoint, and expkit saves in its own way."""
    task: Any = trainer.lightning_module
    counts = {"epoch": trainer.current_epoch, "global_step": trainer.global_step}
    network = dict(task.named_modules()).get(task.network_name, task)
    return counts | {"state_dict": network.state_dict()}


def _read(text: str) -> dict[str, Any]:
    try:
        return torch.load(io.BytesIO(base64.b64decode(text)), "cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            "The state of a callback, a scheduler or on_save_checkpoint holds objects that could "
            "run code when loaded. Keep to tensors, Python's numbers, strings, lists and dicts."
        ) from None
