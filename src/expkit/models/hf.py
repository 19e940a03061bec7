"""Hugging Face's encoders and causal models, built from the config that the run keeps."""

import json
from typing import Any

import torch
from torch import nn
from transformers import (
    CONFIG_MAPPING,
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    PreTrainedModel,  # slow to import, so better here, before the ranks are forked
    logging,
)

from expkit.data.text.vocabulary import MODEL, Vocabulary
from expkit.errors import InputError, suggest
from expkit.models.deferring import defer, without_weights


def build(
    name: str, pretrained: bool, vocabulary: Vocabulary, num_classes: int = 0, **args: Any
) -> nn.Module:
    """A classifier of `num_classes`, or without any a causal model. `args` change its config."""
    logging.set_verbosity_error()  # it would warn that the head is new
    logging.disable_progress_bar()
    config = _config(name, vocabulary, args)
    known = (
        MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING if num_classes else MODEL_FOR_CAUSAL_LM_MAPPING
    )
    if type(config) not in known or config.is_encoder_decoder:
        wanted = "an encoder, such as distilbert" if num_classes else "a causal one, such as gpt2"
        raise InputError(f"model.name={name} is a {config.model_type} model; choose {wanted}.")
    if not num_classes:
        return _causal(name, pretrained, config)
    config.num_labels, config.problem_type = num_classes, None
    if not pretrained:
        return AutoModelForSequenceClassification.from_config(config, dtype=torch.float32)
    network, report = AutoModelForSequenceClassification.from_pretrained(
        name,
        config=config,
        dtype=torch.float32,
        ignore_mismatched_sizes=True,  # a head for other classes
        output_loading_info=True,
    )
    for key in [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]:
        if key.startswith(f"{network.base_model_prefix}.") and "pooler" not in key:
            raise _unfit(name, key)
    return network.train()


def _unfit(name: str, key: str) -> InputError:
    return InputError(
        f"The weights of {name} have nothing that fits {key}. Check model.args, or set "
        "model.pretrained=false."
    )


def _config(name: str, vocabulary: Vocabulary, args: dict[str, Any]) -> Any:
    about = json.loads(vocabulary.assets[MODEL])
    if about.get("model_type") not in CONFIG_MAPPING:
        raise InputError(
            f"transformers doesn't know {name}, of type {about.get('model_type')}, and code from "
            "the hub is never run. Upgrade transformers, or choose another model.name."
        )
    kind = CONFIG_MAPPING[about["model_type"]]
    fields = kind.from_dict(about).to_dict()
    for key in args.keys() - fields.keys():
        raise InputError(f"The config of {name} has no model.args.{key}. {suggest(key, fields)}")
    config = kind.from_dict(about | args)
    if (room := config.get_text_config().vocab_size) < vocabulary.size:
        raise InputError(
            f"The tokenizer has {vocabulary.size:,} tokens, and {name} room for {room:,}. Use its "
            f"own, or train from scratch with +model.args.vocab_size={vocabulary.size}."
        )
    return config


def _causal(name: str, pretrained: bool, config: Any) -> nn.Module:
    network: PreTrainedModel
    config.use_cache = False
    if getattr(config, "is_decoder", None) is False and "bert" in config.model_type:
        raise InputError(f"{name} sees the tokens that it should predict; choose a causal model.")
    with without_weights():
        network = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    if not pretrained:
        return defer(network, lambda _, module: network._init_weights(module))
    # These stay mapped from their file, in the stored type, until they are copied.
    stored = AutoModelForCausalLM.from_pretrained(name, dtype="auto").state_dict()
    for key, tensor in network.state_dict().items():
        if key not in stored or stored[key].shape != tensor.shape:
            raise _unfit(name, key)

    def fill(path: str, module: nn.Module) -> None:
        own = [*module.named_parameters(path, False), *module.named_buffers(path, False)]
        for key, tensor in own:
            if key in stored:
                tensor.copy_(stored[key])

    return defer(network, fill)
