"""A tokenizer and a model's config, as the assets of an index.

A run keeps them, so it continues and is used with its own, whatever has become of the hub's.
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path

from tokenizers import Tokenizer, decoders, models

from expkit.config.fields import AUTO
from expkit.config.schema import Config
from expkit.config.text import CHARACTERS, HF, check_hf_config
from expkit.data import kept_index
from expkit.data.index import Index
from expkit.errors import InputError
from expkit.runs import checkpoints
from expkit.runs.folder import RunFolder

TOKENIZER, SETTINGS, MODEL = "tokenizer.json", "tokenizer_config.json", "config.json"
SPECIALS = "special_tokens_map.json"
END, UNKNOWN = "<|endoftext|>", "<|unknown|>"
_USUAL_ENDS = (END, "</s>", "<|end_of_text|>", "<eos>", "[SEP]")


class Vocabulary:
    def __init__(self, assets: Mapping[str, bytes]) -> None:
        self.assets = {n: assets[n] for n in (TOKENIZER, SETTINGS, SPECIALS, MODEL) if n in assets}

    @classmethod
    def of_indexes(cls, indexes: Mapping[str, Index]) -> "Vocabulary":
        assets = next((index.assets for index in indexes.values()), {})
        if TOKENIZER not in assets:
            raise InputError("The run's tokenizer is gone; restore the `index` folder in the run.")
        return cls(assets)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        try:
            tokenizer = Tokenizer.from_buffer(self.assets[TOKENIZER])
        except Exception as error:  # the library raises nothing more specific
            raise InputError(f"The {TOKENIZER} can't be read ({error}); save it again.") from None
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.assets[TOKENIZER]).hexdigest()

    @cached_property
    def size(self) -> int:
        return max(self.tokenizer.get_vocab().values()) + 1

    @cached_property
    def end(self) -> int | None:
        """The token that stands between documents."""
        named = [
            json.loads(self.assets.get(it, b"{}")).get("eos_token") for it in (SETTINGS, SPECIALS)
        ]
        names = [it["content"] if isinstance(it, dict) else it for it in named if it]
        ids = map(self.tokenizer.token_to_id, [*names, *_USUAL_ENDS])
        return next((i for i in ids if i is not None), None)

    def write_tokenizer(self, folder: Path) -> None:
        for name in self.assets.keys() - {MODEL}:
            (folder / name).write_bytes(self.assets[name])


def vocabulary_of(
    config: Config, causal: bool, alphabet: Callable[[], Iterable[str]] | None = None
) -> Vocabulary:
    """`alphabet` gives the training text's characters."""
    model, name = config.model, config.dataset.tokenizer
    if config.run.dir and checkpoints.latest(run := RunFolder.at(config.run.dir, config.storage)):
        kept = Vocabulary(kept_index.assets(run))
        if TOKENIZER not in kept.assets:
            raise InputError(f"The run's tokenizer is gone; restore {run.url}/index.")
        return kept
    assets = {}
    if model._target_ == HF:
        assets[MODEL] = _required(model.name or "", MODEL, "model.name")
        check_hf_config(config, json.loads(assets[MODEL]), causal)
    if name == AUTO and assets:
        return Vocabulary(assets | _tokenizer_files(model.name or "", "model.name"))
    if name not in (AUTO, CHARACTERS):
        return Vocabulary(assets | _tokenizer_files(name, "dataset.tokenizer"))
    if inherited := _inherited(config):
        return Vocabulary(inherited | assets)
    if alphabet is None:
        raise InputError(f"model={model.name} has no tokenizer; set dataset.tokenizer.")
    return Vocabulary(assets | _characters(alphabet()))


def _inherited(config: Config) -> dict[str, bytes]:
    """The tokenizer that goes with `model.init_from`, whose weights mean nothing with another."""
    if not (source := config.model.init_from):
        return {}
    folder = RunFolder.at(source.rstrip("/").partition("/checkpoints/step-")[0], config.storage)
    if folder.url.endswith(".safetensors"):
        folder = RunFolder.at(folder.url.rpartition("/")[0], config.storage)
    found = {name: folder.store.get(name) for name in (TOKENIZER, SETTINGS, SPECIALS)}
    if found[TOKENIZER]:
        return {name: data for name, data in found.items() if data}
    return {} if folder.store.stat("") else kept_index.assets(folder)


def _characters(alphabet: Iterable[str]) -> dict[str, bytes]:
    ids = {token: i for i, token in enumerate([*sorted(alphabet), END, UNKNOWN])}
    tokenizer = Tokenizer(models.BPE(ids, [], unk_token=UNKNOWN))
    tokenizer.add_special_tokens([END, UNKNOWN])
    tokenizer.decoder = decoders.Fuse()
    settings = {"tokenizer_class": "TokenizersBackend", "eos_token": END, "unk_token": UNKNOWN}
    return {TOKENIZER: tokenizer.to_str().encode(), SETTINGS: json.dumps(settings).encode()}


def _tokenizer_files(name: str, key: str) -> dict[str, bytes]:
    found = {file: _fetch(name, file, key) for file in (TOKENIZER, SETTINGS, SPECIALS)}
    if found[TOKENIZER]:
        return {file: data for file, data in found.items() if data}
    from transformers import AutoTokenizer  # slow to import, and only older models need it

    with tempfile.TemporaryDirectory() as folder:
        try:
            tokenizer = AutoTokenizer.from_pretrained(name)
            if len(tokenizer) <= len(tokenizer.all_special_ids):
                raise ValueError("it has no vocabulary")
            tokenizer.save_pretrained(folder)
            return {file: Path(folder, file).read_bytes() for file in (TOKENIZER, SETTINGS)}
        except (OSError, ValueError, ImportError) as error:
            raise InputError(
                f"{key}={name} gives no tokenizer ({_first_line(error)}); name one in "
                "dataset.tokenizer."
            ) from None


def _required(name: str, file: str, key: str) -> bytes:
    if (data := _fetch(name, file, key)) is None:
        raise InputError(
            f"{key}={name} is no folder with a {file}, and the hub gave none. "
            "Check the name and the network."
        )
    return data


def _fetch(name: str, file: str, key: str) -> bytes | None:
    if os.path.isdir(name):
        path = Path(name, file)
        return path.read_bytes() if path.is_file() else None
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(name, file)).read_bytes()
    except errors.EntryNotFoundError:
        return None
    except (errors.HfHubHTTPError, errors.HFValidationError) as error:
        raise InputError(
            f"{key}={name} is no folder, and the hub refuses it ({_first_line(error)}). "
            "Check the name; a gated model needs HF_TOKEN."
        ) from None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]
