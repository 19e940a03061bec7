"""Attention for training in bfloat16 on a CPU, where torch's fused kernel is slow to go backward.

Plain matrix products are several times quicker. The scores stay in float32, as in that kernel.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

# Keys for each number in a head. The weights that are kept for the backward pass then add at most
# a quarter to a transformer block's activations.
_MOST_KEYS = 4
_OPERATOR, _WHEN = "aten::scaled_dot_product_attention", "AutocastCPU"


@contextmanager
def quick_attention() -> Iterator[None]:
    """Inside, it serves every network that calls torch's attention under the CPU's autocast."""
    kernel = partial(_attention, torch.library.get_kernel(_OPERATOR, _WHEN))
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings(action="ignore"):  # that a kernel is replaced
        library.impl(_OPERATOR, kernel, _WHEN, with_keyset=True, allow_override=True)
    try:
        yield
    finally:
        library._destroy()


def _attention(usual: Any, keyset: Any, *args: Any, **options: Any) -> Tensor:
    fused = torch.backends.cuda.flash_sdp_enabled()  # or the caller has chosen another kernel
    result = _by_products(*args, **options) if fused else None
    return usual.call_boxed(keyset, *args, **options) if result is None else result


def _by_products(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor | None:
    """None for a call that is better left to torch."""
    learns = torch.is_grad_enabled() and q.requires_grad
    if not (learns and all(map(_is_plain, (q, k, v)))) or attn_mask is not None or dropout_p:
        return None
    if k.shape[2] > _MOST_KEYS * k.shape[3] or torch.get_autocast_dtype("cpu") != torch.bfloat16:
        return None
    if enable_gqa:
        k, v = (it.repeat_interleave(q.shape[1] // it.shape[1], 1) for it in (k, v))
    scale = q.shape[3] ** -0.5 if scale is None else scale
    q, k, v = (it.bfloat16().contiguous() for it in (q, k, v))
    return _Weights.apply(q, k, scale, is_causal) @ v


def _is_plain(tensor: Tensor) -> bool:
    """Not a stand-in of torch.compile's or torch.func's, and in a type that autocast lowers."""
    stand_in = type(tensor) is not Tensor or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    lowered = tensor.dtype in (torch.bfloat16, torch.float32)
    return not (stand_in or tensor.is_nested) and lowered and tensor.ndim == 4


class _Weights(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, q: Tensor, k: Tensor, scale: float, causal: bool) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            scores = q.float().mul_(scale) @ k.float().mT  # (batch, heads, queries, keys)
            if causal:
                scores += torch.full(scores.shape[2:], -torch.inf).triu(1)
            weights = scores.softmax(-1).bfloat16()
        context.save_for_backward(q, k, weights)
        context.scale = scale
        return weights

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        q, k, weights = context.saved_tensors
        of_scores = torch._softmax_backward_data(gradient, weights, -1, weights.dtype)
        return of_scores @ k * context.scale, of_scores.mT @ q * context.scale, None, None
