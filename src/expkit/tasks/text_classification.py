"""A class for each text, or pair of texts."""

import inspect
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from expkit.data.batches import Batch, View
from expkit.data.text.records import RecordView
from expkit.tasks.base import Setup, Sums
from expkit.tasks.classification import Classifier
from expkit.tasks.texts import TextTask

_GROUPS = (0, 0.55, 0.88, 1)  # shares of a batch, by length, that are padded alike
_FEWEST_TO_GROUP = 16


class TextClassification(TextTask, Classifier):
    one_class_advice = "Check dataset.label_column."

    def __init__(self, given: Setup) -> None:
        super().__init__(given)
        self.model = self.build(num_classes=self.num_classes)
        config = getattr(self.model, "config", None)
        self._padding = getattr(config, "pad_token_id", None) or 0
        self._segmented = (
            "token_type_ids" in inspect.signature(self.model.forward).parameters
            and getattr(config, "type_vocab_size", 2) > 1
        )

    def view(self, training: bool) -> View:
        return RecordView(self._padding, self.length)

    def logits(self, batch: Batch) -> Tensor:
        inputs = [batch[name] for name in ("tokens", "mask", "segments")]
        count, width = batch["mask"].shape
        if self.device.type != "cpu" or count < _FEWEST_TO_GROUP:
            return self._logits(*inputs)
        # A CPU pays for every padded token, and a few long texts set a batch's width.
        lengths, order = (
            (batch["mask"].bool() * torch.arange(1, width + 1)).amax(1).sort(stable=True)
        )
        parts = []
        for start, stop in pairwise(round(share * count) for share in _GROUPS):
            longest = max(int(lengths[stop - 1]), 1)
            parts.append(self._logits(*(it[order[start:stop], :longest] for it in inputs)))
        return torch.cat(parts)[order.argsort()]

    def _logits(self, tokens: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        output = self.model(**self._arguments(tokens, mask, segments))
        return getattr(output, "logits", output)

    def _arguments(self, tokens: Tensor, mask: Tensor, segments: Tensor) -> dict[str, Tensor]:
        arguments = {"input_ids": tokens, "attention_mask": mask}
        return arguments | ({"token_type_ids": segments} if self._segmented else {})

    def evaluation_sums(self, batch: Batch) -> Sums:
        logits, labels, weights = self.logits(batch), batch["labels"], batch["weights"]
        sums, chosen = self.scores(logits, labels, weights), logits.argmax(1)
        del sums["top5"]

        def by_class(classes: Tensor, amounts: Tensor) -> Tensor:
            return amounts.new_zeros(self.num_classes).index_add(0, classes, amounts)

        return sums | {
            "cut_share": (batch["cut"] * weights).sum(),
            "labelled": by_class(labels, weights),
            "predicted": by_class(chosen, weights),
            "right": by_class(labels, weights * (chosen == labels)),
        }

    def summarise(self, sums: Sums, samples: int) -> dict[str, float]:
        sums = dict(sums)
        labelled, predicted, right = map(sums.pop, ("labelled", "predicted", "right"))
        both = labelled + predicted
        return super().summarise(sums, samples) | {
            "macro_f1": (2 * right / both)[both > 0].mean().item(),
            "majority_baseline": labelled.max().item() / samples,
        }

    def exported_config(self) -> dict[str, Any]:
        return {
            "id2label": dict(enumerate(self.names)),
            "label2id": {name: i for i, name in enumerate(self.names)},
        }

    def onnx_inputs(self) -> dict[str, Tensor]:
        ones = torch.ones(2, min(5, self.length), dtype=torch.int64)
        return self._arguments(ones.clone(), ones.clone(), torch.zeros_like(ones))
