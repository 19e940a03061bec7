"""Takes back what a step has noted in a module: its Metrics, lists of outputs and counters."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_TORCHS_OWN = vars(nn.Module()).keys() - {"_buffers"}  # a strategy may change these in a step


@contextmanager
def undone(module: nn.Module) -> Iterator[None]:
    """Afterwards, the attributes of the module and its parts are the same objects, as they were."""
    seen: set[int] = set()
    undos = [undo for part in module.modules() for undo in _undos(vars(part), seen, _TORCHS_OWN)]
    yield
    with torch.no_grad():
        for undo in undos:
            undo()


def _undos(value: Any, seen: set[int], skipped: Any = ()) -> Iterator[Callable[[], Any]]:
    if id(value) in seen or isinstance(value, nn.Parameter):
        return
    seen.add(id(value))
    inside: list[Any] = []
    if isinstance(value, Tensor) and not value.is_inference():
        version, tensor = value._version, value.detach().clone()
        yield lambda: value._version == version or value.copy_(tensor)
    elif isinstance(value, np.ndarray) and value.flags.writeable:
        array = value.copy()
        yield lambda: np.copyto(value, array)
    elif isinstance(value, dict):
        items = dict(value)
        inside = [it for key, it in items.items() if key not in skipped]
        yield lambda: _refill(value, items)
    elif isinstance(value, list | deque | set | tuple):
        inside = list(value)
        if not isinstance(value, tuple):
            add = value.update if isinstance(value, set) else value.extend
            yield value.clear
            yield lambda: add(inside)
    for each in inside:
        yield from _undos(each, seen)


def _refill(mapping: dict[Any, Any], items: dict[Any, Any]) -> None:
    for key in mapping.keys() - items.keys():
        del mapping[key]
    for key, value in items.items():
        if key not in mapping or mapping[key] is not value:  # some dicts are frozen
            mapping[key] = value
