"""Networks whose weights come into being late, a block at a time.

FSDP can then shard each block before the next exists. The values are the same either way.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from expkit import seeds
from expkit.errors import InputError
from expkit.models.parts import blocks_of

Fill = Callable[[str, nn.Module], None]  # sets the weights of the module of that name


@dataclass
class _Plan:
    fill: Fill
    seed: int


@contextmanager
def without_weights() -> Iterator[None]:
    """Parameters made inside go to the meta device. Buffers, which are small, stay real."""

    def to_meta(module: nn.Module, name: str, weight: nn.Parameter) -> nn.Parameter:
        return weight if weight.is_meta else nn.Parameter(weight.to("meta"), weight.requires_grad)

    with register_module_parameter_registration_hook(to_meta):  # type: ignore[arg-type]
        yield


def defer(network: nn.Module, fill: Fill) -> nn.Module:
    """`network` was made `without_weights`. Loading a state dict brings them about, too."""
    vars(network)["_deferred"] = _Plan(fill, int(torch.randint(2**62, ())))
    network.register_load_state_dict_pre_hook(lambda module, *_: materialise(module))
    return network


def materialise(module: nn.Module, made: Callable[[nn.Module], None] = lambda block: None) -> None:
    """Gives each deferred network within `module` its weights, and calls `made` with each block."""
    for network in list(module.modules()):
        if (plan := vars(network).pop("_deferred", None)) is None:
            continue
        names = {part: name for name, part in network.named_modules()}
        for number, unit in enumerate([*blocks_of(network), network]):
            parts = {it: names.pop(it) for it in reversed(list(unit.modules())) if it in names}
            with torch.random.fork_rng(devices=[]), torch.no_grad():
                torch.default_generator.manual_seed(seeds.derive(plan.seed, "unit", number))
                _fill(parts, plan.fill)
            if unit is not network:
                made(unit)


def _fill(parts: dict[nn.Module, str], fill: Fill) -> None:
    """`parts` has children before their parents, which may overrule them."""
    fresh = {}
    for part, name in parts.items():
        for weight in part.parameters(recurse=False):
            if weight.is_meta:  # swapped in place, so that tied weights stay one
                fresh[weight] = name, weight.dtype
                blank = torch.full(weight.shape, torch.nan)  # drawn in fp32 under any precision
                torch.utils.swap_tensors(weight, nn.Parameter(blank, weight.requires_grad))
    for part, name in parts.items():
        fill(name, part)
    for weight, (name, dtype) in fresh.items():
        weight.data = weight.data.to(dtype)
        if weight.isnan().any():
            raise InputError(f"The model gives its layer {name} no first weights; choose another.")
