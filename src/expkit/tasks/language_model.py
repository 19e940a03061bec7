"""The next token, at every place in a window of text."""

import dataclasses
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from expkit import seeds
from expkit.config.tasks.language_model import LanguageModelConfig
from expkit.data.batches import Batch, Generators, View
from expkit.data.text.records import RecordView
from expkit.data.text.token_files import token_width
from expkit.errors import InputError
from expkit.models.deferring import materialise
from expkit.models.gpt import Gpt
from expkit.models.next_tokens import NextTokens
from expkit.tasks.base import Columns, Setup, Sums
from expkit.tasks.texts import TextTask


class LanguageModel(TextTask):
    network_name = "model.network"
    has_head = False

    def __init__(self, given: Setup) -> None:
        super().__init__(given)
        assert isinstance(given.task, LanguageModelConfig)
        self.settings = given.task
        self.model = NextTokens(self.build(), self.vocabulary.size, given.task.logits_at_once)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if not getattr(self.trainer.strategy, "materialises", False):
            materialise(self)

    def view(self, training: bool) -> View:
        if self.predicting:
            return RecordView(0, self.length)
        return WindowView(self.length, token_width(self.vocabulary))

    def training_sums(self, batch: Batch) -> Sums:
        # Every window is full, so the mean over windows weighs all of a step's tokens alike.
        tokens = batch["tokens"]
        losses = self.model(tokens[:, :-1], tokens[:, 1:])
        return {"loss": (losses.mean(1) * batch["weights"]).sum()}

    def evaluation_sums(self, batch: Batch) -> Sums:
        return self.training_sums(batch)

    def summarise(self, sums: Sums, samples: int) -> dict[str, float]:
        metrics = super().summarise(sums, samples)
        return metrics | {"perplexity": math.exp(min(metrics["loss"], 700))}  # or it overflows

    def predictions(self, batch: Batch) -> Columns:
        slots = zip(
            batch["tokens"].tolist(), batch["counts"].tolist(), batch.ticket.ids, strict=True
        )
        return {
            "continuation": [
                self._continued(tokens[:count], i) if i >= 0 else "" for tokens, count, i in slots
            ]
        }

    def _continued(self, prompt: list[int], number: int) -> str:
        settings, vocabulary = self.settings, self.vocabulary
        if not (tokens := prompt or ([] if vocabulary.end is None else [vocabulary.end])):
            raise InputError(f"Input {number + 1} is empty; give it a prompt.")
        generator = torch.Generator().manual_seed(seeds.derive(self.given.seed, "text", number))
        first = len(tokens)
        for _ in range(settings.new_tokens):
            window = torch.tensor([tokens[-self.length :]], device=self.device)
            logits = self.model.following(window)[0, : vocabulary.size].cpu()
            best = logits.topk(min(settings.top_k if settings.temperature else 1, len(logits)))
            shares = (best.values / (settings.temperature or 1)).softmax(0)
            token = int(best.indices[torch.multinomial(shares, 1, generator=generator)])
            if token == vocabulary.end:
                break
            tokens.append(token)
        # Decoded with the prompt, as a tokenizer may drop the space before a first word.
        before, whole = map(vocabulary.tokenizer.decode, (tokens[:first], tokens))
        if whole.startswith(before):
            return whole.removeprefix(before)
        return vocabulary.tokenizer.decode(tokens[first:])

    def exported_config(self) -> dict[str, Any]:
        return {"use_cache": True}

    def export_extras(self, folder: Path) -> None:
        super().export_extras(folder)
        if isinstance(network := self.network, Gpt):
            sizes = {"vocabulary": network.head.out_features, "context": self.length}
            about = {"shape": dataclasses.asdict(network.shape), **sizes}
            (folder / "gpt.json").write_text(json.dumps(about, indent=1))

    def onnx_inputs(self) -> dict[str, Tensor]:
        return {"input_ids": torch.zeros(2, min(5, self.length), dtype=torch.int64)}


class WindowView:
    def __init__(self, length: int, width: int) -> None:
        self._empty = np.zeros(length + 1, f"<u{width}")

    def decode(self, data: bytes | memoryview) -> np.ndarray:
        return np.frombuffer(data, self._empty.dtype)

    def collate(self, items: Sequence[np.ndarray | None], rng: Generators) -> dict[str, np.ndarray]:
        windows = [self._empty if item is None else item for item in items]
        return {"tokens": np.stack(windows).astype(np.int64)}
