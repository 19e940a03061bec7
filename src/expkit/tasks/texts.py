"""What the tasks on text share: the run's own tokenizer, and exports that carry it."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import nn

from expkit.config.fields import AUTO
from expkit.config.model import ModelConfig
from expkit.config.text import CHARACTERS
from expkit.data.index import Index
from expkit.data.text.records import input_columns
from expkit.data.text.vocabulary import MODEL, UNKNOWN, Vocabulary
from expkit.models.building import build_network
from expkit.storage.store import Store
from expkit.tasks.base import Columns, Setup, Task


class TextTask(Task):
    preprocessing_keys: ClassVar[Mapping[str, str]] = {"max_length": "dataset.max_length"}
    onnx_axes: ClassVar[tuple[str, ...]] = ("batch", "tokens")

    def __init__(self, given: Setup) -> None:
        super().__init__(given)
        self.vocabulary = Vocabulary.of_indexes(given.indexes)
        self.length = given.dataset.max_length
        if given.dataset.tokenizer == AUTO:
            given.dataset.tokenizer = _source_of(self.vocabulary, given.model)

    def build(self, **sizes: int) -> nn.Module:
        vocabulary = self.vocabulary
        sizes |= {"vocab_size": vocabulary.size, "max_length": self.length}
        return build_network(self.given.model, vocabulary=vocabulary, **sizes)

    def preprocessing(self) -> dict[str, Any]:
        return {"max_length": self.length}

    def input_columns(self, index: Index, store: Store, ids: np.ndarray) -> Columns:
        return input_columns(index, store, ids)

    def exported_config(self) -> dict[str, Any]:
        """What a Hugging Face model's config.json says differently from the one in training."""
        return {}

    def export_extras(self, folder: Path) -> None:
        self.vocabulary.write_tokenizer(folder)
        if MODEL in self.vocabulary.assets:
            config: Any = copy.deepcopy(self.network.config)
            config.update({"architectures": [type(self.network).__name__], "dtype": "float32"})
            config.update(self.exported_config())
            config.save_pretrained(folder)


def _source_of(vocabulary: Vocabulary, model: ModelConfig) -> str:
    """Where the tokenizer that `auto` found is from."""
    if vocabulary.tokenizer.token_to_id(UNKNOWN) is not None:
        return CHARACTERS
    return (model.name if MODEL in vocabulary.assets else model.init_from) or AUTO
