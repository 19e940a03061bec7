"""The keys of `task=language_model`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from expkit.config.fields import setting
from expkit.config.gpt import Shape
from expkit.config.tasks.base import TaskConfig
from expkit.config.text import CORPUS, GPT, TEXT, check_text
from expkit.errors import InputError

if TYPE_CHECKING:
    from expkit.config.schema import Config


@dataclass
class LanguageModelConfig(TaskConfig):
    name: str = setting("language_model", "The task's name in records and reports.")
    _target_: str = setting("expkit.tasks.language_model.LanguageModel", "Its class.")
    kind: str = setting(TEXT, "The kind of model and data set that it needs.")
    logits_at_once: int = setting(
        1 << 25, "The most logits that the loss holds at a time, in each process.", least=1
    )
    new_tokens: int = setting(200, "For `predict`: the most tokens to add.", least=1)
    temperature: float = setting(0.8, "For `predict`; 0 takes the likeliest token.", least=0)
    top_k: int = setting(200, "For `predict`: draw from this many tokens.", least=1)

    def check(self, config: "Config") -> None:
        check_text(config, CORPUS, causal=True)
        if isinstance(config.dataset.text_column, list):
            raise InputError("A language model reads one field; give one dataset.text_column.")
        if config.model._target_ == GPT:
            Shape.of(config.model.args)
            if config.model.pretrained:
                raise InputError(
                    f"model={config.model.name} has no hub weights; use model=hf with a "
                    "model.name, or model.pretrained=false."
                )

    def describe(self, config: "Config") -> list[str]:
        length = config.dataset.max_length
        lines = [f"{config.data.batch_size * length:,} tokens a step, in windows of {length:,}"]
        if config.model._target_ != GPT:
            return lines
        shape = Shape.of(config.model.args)
        more = f", and {shape.width:,} for each token of the vocabulary" * (not shape.vocabulary)
        lines.append(f"{shape.parameters(length):,} parameters{more}")
        return [*lines, self._memory(config, shape)]

    def _memory(self, config: "Config", shape: Shape) -> str:
        hardware, strategy, length = config.hardware, config.strategy, config.dataset.max_length
        world, precision = int(hardware.devices) * hardware.nodes, str(hardware.precision)
        weight = {"bf16-true": 2, "64-true": 8}.get(precision, 4)
        activation = 2 if precision.endswith("mixed") else weight
        shards = 1
        if strategy.shards:
            shards = int(hardware.devices) if strategy.args.get("replicate_across_hosts") else world
        copies = 2 + (2 if "Adam" in config.optimizer._target_ else 1)
        copies += bool(config.optimizer.ema_decay)
        windows = config.data.batch_size // world // config.trainer.accumulate_grad_batches
        tokens = windows * length
        # The outer weights, one block and the next, each with its gradient.
        gathered = 2 * (shape.outer_parameters(length) + 2 * shape.block_parameters)
        kept = shape.activations(config.model.activation_checkpointing)
        sizes = {
            "weights, gradients and optimizer": copies * weight * shape.parameters(length) / shards,
            "gathered weights": weight * gathered * (shards > 1),
            f"activations of {windows:,} windows": activation * tokens * kept,
            "logits": 12 * min(self.logits_at_once, tokens * (shape.vocabulary or 50_000)),
        }
        parts = "; ".join(f"{name} {size / 1e9:,.1f}" for name, size in sizes.items() if size)
        return f"estimated memory per device: {sum(sizes.values()) / 1e9:,.1f} GB ({parts})"

    def rates(self, config: "Config", samples_per_second: float) -> dict[str, float]:
        return {"train/tokens_per_second": samples_per_second * config.dataset.max_length}


CONFIG = LanguageModelConfig
