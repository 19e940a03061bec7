"""A causal network's loss, worked out for a few tokens at a time."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from expkit.models.gpt import Gpt

# Hugging Face models whose logits are their head's output, but for the settings in `_logits`.
_PLAIN_HEADS = {
    *("bloom", "cohere", "cohere2", "falcon", "gemma", "gemma2", "gemma3_text", "gpt2"),
    *("gpt_bigcode", "gpt_neo", "gpt_neox", "gptj", "granite", "llama", "mistral", "mixtral"),
    *("olmo", "olmo2", "opt", "phi", "phi3", "qwen2", "qwen3", "smollm3", "stablelm"),
    "starcoder2",
}


class NextTokens(nn.Module):
    """The loss is inside `forward`, since only there has FSDP gathered the head's weights."""

    def __init__(self, network: nn.Module, vocabulary: int, logits_at_once: int) -> None:
        super().__init__()
        self.network: Any = network
        self._config = config = getattr(network, "config", None)
        self._kind = getattr(config, "model_type", None)
        if isinstance(network, Gpt):
            vocabulary = network.head.out_features
        self._rows = max(1, logits_at_once // getattr(config, "vocab_size", vocabulary))

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        """Each token's loss, in the shape of `targets`."""
        states, wanted = self._states(tokens).flatten(0, 1), targets.flatten()
        if len(wanted) <= self._rows:
            return self._losses(states, wanted).view_as(targets)
        pairs = zip(states.split(self._rows), wanted.split(self._rows), strict=True)
        losses = [checkpoint(self._losses, *pair, use_reentrant=False) for pair in pairs]
        return torch.cat(losses).view_as(targets)

    def following(self, tokens: Tensor) -> Tensor:
        """The logits of the token after the last."""
        return self._logits(self._states(tokens)[:, -1])

    def _losses(self, states: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(self._logits(states), targets, reduction="none")

    def _states(self, tokens: Tensor) -> Tensor:
        """What the head reads; for a network whose head is unknown, its logits."""
        if isinstance(self.network, Gpt):
            return self.network.hidden_states(tokens)
        if self._kind in _PLAIN_HEADS:
            return self.network.base_model(input_ids=tokens).last_hidden_state
        output = self.network(tokens)
        return getattr(output, "logits", output)

    def _logits(self, states: Tensor) -> Tensor:
        config, logits = self._config, states
        if isinstance(self.network, Gpt):
            logits = self.network.head(states)
        elif self._kind in _PLAIN_HEADS:
            logits = self.network.get_output_embeddings()(states)
            scale = getattr(config, "logit_scale", 1) / getattr(config, "logits_scaling", 1)
            if scale != 1:
                logits = logits * scale
            if cap := getattr(config, "final_logit_softcapping", None):
                logits = (logits / cap).tanh() * cap
        return logits.to(torch.promote_types(logits.dtype, torch.float32))
