"""The shape of a `gpt_*` model, and its size worked out without building it."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from expkit.errors import InputError, suggest

STYLES = ("gpt2", "llama")


@dataclass(frozen=True)
class Shape:
    """`gpt2` has LayerNorm, GELU and learned positions; `llama` RMSNorm, SwiGLU and rotary ones."""

    layers: int
    width: int
    heads: int
    kv_heads: int | None = None  # as many as `heads`, unless given
    feed_forward: int | None = None  # four times `width`
    vocabulary: int | None = None  # the tokenizer's
    style: str = "gpt2"
    dropout: float = 0.0
    rope_theta: float = 10_000.0

    @classmethod
    def of(cls, args: dict[str, Any]) -> "Shape":
        known = [field.name for field in dataclasses.fields(cls)]
        for name in args.keys() - set(known):
            raise InputError(f"There is no model.args.{name}. {suggest(name, known)}")
        for name in known[:6]:
            value, optional = args.get(name), name in known[3:]
            if not ((value is None and optional) or (type(value) is int and value > 0)):
                raise InputError(f"model.args.{name}={value} must be a whole number above 0.")
        shape = cls(**args)
        if shape.style not in STYLES:
            raise InputError(f"model.args.style={shape.style} is not {' or '.join(STYLES)}.")
        if not (isinstance(shape.dropout, int | float) and 0 <= shape.dropout < 1):
            raise InputError(f"model.args.dropout={shape.dropout} must be from 0 to below 1.")
        if shape.width % (2 * shape.heads) or shape.heads % shape.key_heads:
            raise InputError(
                f"In model.args, width={shape.width} must be an even multiple of "
                f"heads={shape.heads}, and that a multiple of kv_heads={shape.key_heads}."
            )
        return shape

    @property
    def llama(self) -> bool:
        return self.style == "llama"

    @property
    def key_heads(self) -> int:
        return self.kv_heads or self.heads

    @property
    def key_width(self) -> int:
        return self.width // self.heads * self.key_heads

    @property
    def inner(self) -> int:
        return self.feed_forward or 4 * self.width

    @property
    def block_parameters(self) -> int:
        attention = 2 * self.width + 2 * self.key_width
        return self.width * (attention + (2 + self.llama) * self.inner + 2)

    def outer_parameters(self, context: int) -> int:
        """The embedding, which is the head too; positions; the last norm."""
        return self.width * ((self.vocabulary or 0) + context * (not self.llama) + 1)

    def parameters(self, context: int) -> int:
        return self.layers * self.block_parameters + self.outer_parameters(context)

    def activations(self, recomputed: bool) -> int:
        """About how many numbers the backward pass needs kept for each token."""
        block = 10 * self.width + 2 * self.key_width + (2 + 2 * self.llama) * self.inner
        return block + self.layers * 2 * self.width if recomputed else self.layers * block
