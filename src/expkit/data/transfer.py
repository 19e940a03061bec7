"""Moves a batch to the device."""

from dataclasses import replace
from functools import cache

import torch

from expkit.data.batches import Batch


def to_device(batch: Batch, device: torch.device) -> Batch:
    """A step waits for nothing, so the GPU is still busy with the last one while this is copied."""
    if device.type != "cuda":
        return _moved(batch, device)
    copying, computing = _side_stream(device), torch.cuda.current_stream(device)
    with torch.cuda.stream(copying):
        moved = _moved(batch, device)
    computing.wait_stream(copying)
    for tensor in moved.tensors.values():
        tensor.record_stream(computing)  # or the next copy could reuse its memory too soon
    return moved


def _moved(batch: Batch, device: torch.device) -> Batch:
    if batch.on_device:
        batch = replace(batch, tensors=batch.on_device(batch.tensors, device), on_device=None)
    return batch.map(lambda tensor: tensor.to(device, non_blocking=True))


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
