"""A decoder-only transformer with a tied head and no biases, in GPT-2's or Llama's style."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from expkit.config.gpt import Shape
from expkit.errors import InputError
from expkit.models.deferring import defer, without_weights

Turns = tuple[Tensor, Tensor] | None  # cosines and sines, each (tokens, head width / 2)


def build(name: str, vocab_size: int, max_length: int, **args: Any) -> nn.Module:
    shape = Shape.of(args)
    if (shape.vocabulary or vocab_size) < vocab_size:
        raise InputError(
            f"The tokenizer has {vocab_size:,} tokens, and {name} room for {shape.vocabulary:,}; "
            "set model.args.vocabulary=null."
        )
    with without_weights():
        network = Gpt(shape, shape.vocabulary or vocab_size, max_length)
    return defer(network, network.initialise)


class Gpt(nn.Module):
    def __init__(self, shape: Shape, vocabulary: int, context: int) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Embedding(vocabulary, shape.width)
        self.positions = None if shape.llama else nn.Embedding(context, shape.width)
        self.dropout = nn.Dropout(shape.dropout)
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.layers))
        self.norm = _norm(shape)
        self.head = nn.Linear(shape.width, vocabulary, bias=False)
        self.head.weight = self.embedding.weight

    def initialise(self, name: str, module: nn.Module) -> None:
        if isinstance(module, nn.LayerNorm | nn.RMSNorm):
            nn.init.ones_(module.weight)
        elif isinstance(module, nn.Linear | nn.Embedding) and module is not self.head:
            # Each block adds twice to the residual stream, whose size should not grow with depth.
            depth = 2 * self.shape.layers if name.endswith("_out") else 1
            nn.init.normal_(module.weight, std=0.02 / math.sqrt(depth))

    def forward(self, input_ids: Tensor) -> Tensor:
        return self.head(self.hidden_states(input_ids))

    def hidden_states(self, tokens: Tensor) -> Tensor:
        x, turns = self.embedding(tokens), None  # (batch, tokens, width)
        places = torch.arange(tokens.shape[1], device=tokens.device)
        if self.positions is not None:
            x = x + self.positions(places)
        else:
            half = self.shape.width // self.shape.heads // 2
            speeds = self.shape.rope_theta ** -(torch.arange(half, device=x.device) / half)
            angles = places[:, None] * speeds
            turns = angles.cos(), angles.sin()
        x = self.dropout(x)
        for block in self.blocks:
            x = block(x, turns)
        return self.norm(x)


class Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, width = shape, shape.width
        self.attention_norm = _norm(shape)
        self.attention_in = nn.Linear(width, width + 2 * shape.key_width, bias=False)
        self.attention_out = nn.Linear(width, width, bias=False)
        self.feed_norm = _norm(shape)
        self.feed_in = nn.Linear(width, (1 + shape.llama) * shape.inner, bias=False)
        self.feed_out = nn.Linear(shape.inner, width, bias=False)
        self.dropout = nn.Dropout(shape.dropout)

    def forward(self, x: Tensor, turns: Turns) -> Tensor:
        x = x + self.dropout(self._attend(self.attention_norm(x), turns))
        inner = self.feed_in(self.feed_norm(x))
        if self.shape.llama:
            gate, value = inner.chunk(2, -1)
            inner = F.silu(gate) * value
        else:
            inner = F.gelu(inner)
        return x + self.dropout(self.feed_out(inner))

    def _attend(self, x: Tensor, turns: Turns) -> Tensor:
        shape = self.shape
        q, k, v = (  # each (batch, heads, tokens, head width)
            part.unflatten(-1, (-1, shape.width // shape.heads)).transpose(1, 2)
            for part in self.attention_in(x).split([shape.width, *[shape.key_width] * 2], -1)
        )
        if turns:
            q, k = _rotated(q, *turns), _rotated(k, *turns)
        mixed = F.scaled_dot_product_attention(
            q,
            k,
            v,
            dropout_p=shape.dropout * self.training,
            is_causal=True,
            enable_gqa=shape.key_heads != shape.heads,
        )
        return self.attention_out(mixed.transpose(1, 2).flatten(2))


def _norm(shape: Shape) -> nn.Module:
    return nn.RMSNorm(shape.width, 1e-5) if shape.llama else nn.LayerNorm(shape.width, bias=False)


def _rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.chunk(2, -1)
    return torch.cat([a * cos - b * sin, a * sin + b * cos], -1).to(x.dtype)
