"""The checks that the text tasks share."""

import codecs
import importlib.util
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from expkit.errors import InputError

if TYPE_CHECKING:
    from expkit.config.schema import Config

TEXT = "text"
CHARACTERS = "characters"
HF, GPT = "expkit.models.hf.build", "expkit.models.gpt.build"
TABLES, CORPUS = "expkit.data.text.tables", "expkit.data.text.corpus"
_OPTIONS = {TABLES: "text_table", CORPUS: "text_corpus"}


def check_text(config: "Config", indexer: str, causal: bool) -> None:
    """Uses no network. A hub model's own config is checked again when it has been fetched."""
    task, model, dataset = config.task, config.model, config.dataset
    if not all(map(importlib.util.find_spec, ("tokenizers", "transformers", "pyarrow"))):
        raise InputError(f"task={task.name} needs the text extra: pip install 'expkit[text]'")
    if dataset.indexer in _OPTIONS.keys() - {indexer}:
        raise InputError(
            f"task={task.name} cannot read dataset={dataset.name}; "
            f"choose dataset={_OPTIONS[indexer]}."
        )
    if config.data.layout != "files":
        raise InputError("Text is not read from shards; choose one of the data=files_* options.")
    if config.augment.mixup or config.augment.cutmix:
        raise InputError("augment.mixup and augment.cutmix are for pictures; set them to 0.")
    try:
        codecs.lookup(dataset.encoding)
    except LookupError:
        raise InputError(f"dataset.encoding={dataset.encoding} is unknown; try cp1252.") from None
    if dataset.tokenizer == CHARACTERS and (model.pretrained or not causal):
        raise InputError(
            "dataset.tokenizer=characters is for a language model that starts from scratch; "
            "leave it out to use the model's own."
        )
    if model.causal is not None:
        _check_direction(config, model.causal, causal)
    if model._target_ == HF and (about := _at_hand(model.name or "")):
        check_hf_config(config, about, causal)


def check_hf_config(config: "Config", about: dict[str, Any], causal: bool) -> None:
    """`about` is the model's config.json."""
    about = about | config.model.args
    if config.model.causal is None and (names := about.get("architectures")):
        looks_back = any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in names)
        _check_direction(config, looks_back, causal)
    most = about.get("max_position_embeddings") or about.get("n_positions")
    if "roberta" in about.get("model_type", "") and most:
        most -= 2  # its positions count from 2
    if most and 0 < most < config.dataset.max_length:
        raise InputError(
            f"{config.model.name} reads at most {most} tokens; set dataset.max_length={most}."
        )


def _check_direction(config: "Config", looks_back: bool, causal: bool) -> None:
    if looks_back != causal:
        wanted = "a causal model, such as model=gpt_tiny"
        raise InputError(
            f"model={config.model.name} doesn't suit task={config.task.name}, which needs "
            f"{wanted if causal else 'an encoder, such as model=distilbert'}."
        )


def _at_hand(name: str) -> dict[str, Any] | None:
    """The config.json in a folder, or in the hub's cache."""
    path = Path(name, "config.json")
    if not os.path.isdir(name):
        from huggingface_hub import errors, try_to_load_from_cache

        with suppress(errors.HFValidationError):
            if isinstance(cached := try_to_load_from_cache(name, path.name), str):
                path = Path(cached)
    try:
        return json.loads(path.read_bytes()) if os.path.isfile(path) else None
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}); save the model again.") from None
