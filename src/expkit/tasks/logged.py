"""What `self.log` is given, kept as weighted sums, so that batches and ranks add up alike."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from expkit.errors import InputError

Totals = dict[str, tuple[Any, float]]  # by name: the sum of value times weight, and of the weights


class Logged:
    def __init__(self) -> None:
        self.weight = 1.0  # the samples in the batch under way
        self._totals: Totals = {}
        self._metrics: dict[str, Metric] = {}
        self.trained: dict[str, Metric] = {}  # these gather until the epoch ends

    def add(self, name: str, value: Any, training: bool) -> None:
        if isinstance(value, Metric):
            (self.trained if training else self._metrics)[name] = value
            # A metric that was called, rather than updated, has a value for the batch.
            if not training or (value := value._forward_cache) is None:
                return
        if isinstance(value, Tensor):
            if value.numel() != 1:
                raise InputError(f"self.log({name!r}) needs one number, not {tuple(value.shape)}.")
            value = value.detach().reshape(()).to(torch.float32)
        if self.weight:
            total, weight = self._totals.get(name, (0.0, 0.0))
            self._totals[name] = (total + value * self.weight, weight + self.weight)

    def end_epoch(self) -> None:
        trained, self.trained = self.trained, {}
        self._metrics |= {name: it for name, it in trained.items() if it._forward_cache is None}
        for name in trained.keys() - self._metrics.keys():
            trained[name].reset()

    def take(self) -> Totals:
        """All since the last call. Ranks call it together, since a Metric pools their states."""
        self._totals |= {name: (metric.compute(), 1.0) for name, metric in self._metrics.items()}
        for metric in self._metrics.values():  # afterwards, since one may have two names
            metric.reset()
        totals, self._totals, self._metrics, self.weight = self._totals, {}, {}, 1.0
        return totals


def plain(totals: Totals) -> Totals:
    """With numbers for tensors, which waits for the device."""
    return {name: (float(total), weight) for name, (total, weight) in totals.items()}


def merged(parts: Iterable[Totals]) -> Totals:
    whole: Totals = {}
    for part in parts:
        for name, (total, weight) in part.items():
            before = whole.get(name, (0.0, 0.0))
            whole[name] = (before[0] + total, before[1] + weight)
    return whole


def means(totals: Totals) -> dict[str, float]:
    return {name: total / weight for name, (total, weight) in totals.items()}
