"""An exponential moving average of a task's weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from expkit.models.parts import local_part


class Average:
    """Made once the strategy has placed the weights, so that it is sharded as they are."""

    def __init__(self, task: nn.Module, decay: float) -> None:
        self._decay = decay
        self._live = {name: it for name, it in task.state_dict().items() if it.is_floating_point()}
        self.tensors = {name: tensor.clone() for name, tensor in self._live.items()}

    @torch.no_grad()
    def update(self, steps_done: int) -> None:
        # Early on it forgets faster, or the random initial weights would linger in it.
        decay = min(self._decay, steps_done / (steps_done + 9))
        ours, live = (list(map(local_part, it.values())) for it in (self.tensors, self._live))
        torch._foreach_lerp_(ours, live, 1 - decay)

    @contextmanager
    def in_place_of_weights(self) -> Iterator[None]:
        kept = {name: tensor.clone() for name, tensor in self._live.items()}
        self._load(self.tensors)
        try:
            yield
        finally:
            self._load(kept)

    def _load(self, source: dict[str, Tensor]) -> None:
        for name, tensor in self._live.items():
            tensor.copy_(source[name])
