"""The only ways in which a task reaches other ranks. All ranks call them together."""

import torch
import torch.distributed as dist
from torch import Tensor


def added_up(tensor: Tensor) -> Tensor:
    if dist.get_world_size() > 1:
        dist.all_reduce(tensor := tensor.clone())
    return tensor


def joined(tensor: Tensor, dim: int = 0) -> Tensor:
    """The ranks' tensors, which have one shape, end to end in the order of the ranks."""
    if dist.get_world_size() == 1:
        return tensor
    tensor = tensor.contiguous()
    parts = [torch.empty_like(tensor) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, tensor)
    return torch.cat(parts, dim)
