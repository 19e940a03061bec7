"""The parts of any network: its head, its blocks, and a rank's shard of a weight."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from expkit.errors import InputError


def head_of(network: nn.Module) -> tuple[str, nn.Module]:
    """The layer that gives the classes' scores, and its name."""
    declared = network.get_classifier() if hasattr(type(network), "get_classifier") else None  # type: ignore[operator]
    layers: list[tuple[str, nn.Module]] = [
        (name, module)
        for name, module in network.named_modules()
        if isinstance(module, nn.Linear | nn.Conv2d) or id(module) == id(declared)
    ]
    if not layers:
        raise InputError(f"{type(network).__name__} has no linear layer to serve as its head.")
    return next((layer for layer in layers if layer[1] is declared), layers[-1])


def size_of(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def local_part(tensor: Tensor) -> Tensor:
    """This rank's shard of a sharded tensor, or the whole of any other."""
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor


def blocks_of(network: nn.Module) -> list[nn.Module]:
    """The repeated units, such as residual or transformer blocks. None holds another."""
    blocks = []
    for child in network.children():
        layers = sum(1 for module in child.modules() if list(module.parameters(recurse=False)))
        stacked = isinstance(network, nn.Sequential | nn.ModuleList)
        inner = blocks_of(child)
        if stacked and layers > 1 and not inner and not isinstance(child, nn.ModuleList):
            inner = [child]
        blocks += inner
    return blocks


def freeze_all_but_head(network: nn.Module) -> None:
    network.requires_grad_(False)
    head = [head_of(network)[1]]
    if (base := getattr(network, "base_model", network)) is not network:
        # A Hugging Face head may have several layers, all of them new.
        head = [child for child in network.children() if child is not base]
    # Frozen BatchNorm keeps its statistics. Lightning restores each module's mode after validation.
    network.eval()
    for layer in head:
        layer.requires_grad_(True).train()


def checkpoint_activations(network: nn.Module) -> None:
    blocks = blocks_of(network)
    if not blocks:
        raise InputError(
            f"{type(network).__name__} has no stack of blocks; "
            "set model.activation_checkpointing=false."
        )
    for block in blocks:
        contexts = partial(_contexts, block)
        block.forward = partial(checkpoint, block.forward, use_reentrant=False, context_fn=contexts)


def _contexts(block: nn.Module) -> tuple[AbstractContextManager[None], ...]:
    return nullcontext(), _buffers_kept(block)


@contextmanager
def _buffers_kept(block: nn.Module) -> Iterator[None]:
    """Recomputing a block would count its batch into BatchNorm's statistics a second time."""
    kept = [(buffer, buffer.clone()) for buffer in block.buffers()]
    try:
        yield
    finally:
        for buffer, before in kept:
            buffer.data.copy_(before)
