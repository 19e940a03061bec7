"""Hydra, set up on expkit's config groups. `DictConfig` stops here."""

import contextlib
import dataclasses
import functools
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from expkit.config import hydra_keys
from expkit.config import overrides as grammar
from expkit.config.changes import differences
from expkit.config.schema import Config, Tree, from_tree, to_tree
from expkit.config.secrets import PREFIX, conceal
from expkit.config.tasks import TASKS
from expkit.errors import InputError

_PACKAGE = Path(__file__).parent.parent
# A wheel carries conf/ inside the package; in a clone it stands beside src/.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent.parent / "conf"


class Composer:
    def __init__(self, config_dir: str | None = None, config_name: str | None = None) -> None:
        _register_schema()
        self.config_dir = config_dir and os.path.abspath(config_dir)
        self.config_name = config_name or "config"
        search_path = create_config_search_path(str(CONF))
        if self.config_dir:
            if not os.path.isdir(self.config_dir):
                raise InputError(f"The config folder {self.config_dir} does not exist.")
            place = f"file://{self.config_dir}"
            search_path.prepend("command-line", place, SearchPathQuery(provider="main"))
            if self.config_dir not in sys.path:  # ranks inherit it, and find modules there
                sys.path.append(self.config_dir)
        self.hydra = Hydra("expkit", ConfigLoaderImpl(search_path))
        self._options: dict[str, list[str]] = {}

    def options(self, group: str) -> list[str]:
        group = group.partition("@")[0]
        if "." in group:
            return []
        if group not in self._options:
            self._options[group] = self.hydra.config_loader.get_group_options(group)
        return self._options[group]

    def tidy(self, overrides: Sequence[str]) -> list[str]:
        return [grammar.tidy(override, self.options) for override in overrides]

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        """From tidy overrides. Sweeps among them are left out."""
        single = [override for override in overrides if not grammar.is_sweep(override)]
        with plain_errors():
            load = self.hydra.config_loader.load_configuration
            return hydra_keys.adopt(load(self.config_name, single, RunMode.RUN))

    def config(self, overrides: Sequence[str]) -> Config:
        """One job's config, from overrides as typed."""
        overrides = self.tidy(overrides)
        for override in filter(grammar.is_sweep, overrides):
            grammar.value_of(override)
        return typed(self.compose(overrides))

    def amend(self, frozen: Tree, earlier: Sequence[str], overrides: Sequence[str]) -> Config:
        """A stored request with tidy `overrides` laid over it; `earlier` are those that made it.

        The files in conf/ may have changed since, so only what another option alters is taken.
        """
        config = OmegaConf.create(frozen)
        if groups := [it for it in overrides if self.options(grammar.key_of(it))]:
            before = [it for it in earlier if self.options(grammar.key_of(it))]
            old, new = (to_tree(self.config(chosen)) for chosen in (before, before + groups))
            explicit = {grammar.key_of(override) for override in earlier}
            for key, (_, value) in differences(old, new).items():
                if key not in explicit:
                    OmegaConf.update(config, key, value, merge=False)
            for section in ("strategy", "logger"):  # another class takes other arguments
                if old[section]["_target_"] != new[section]["_target_"]:
                    config[section] = new[section]
            if not config.strategy.spreads:
                config.hardware.devices = new["hardware"]["devices"]
        with plain_errors():
            for override in (it for it in overrides if it not in groups):
                OmegaConf.update(config, grammar.key_of(override), grammar.value_of(override))
        return typed(config)


def typed(config: DictConfig) -> Config:
    with plain_errors():
        tree: Any = {
            key: OmegaConf.to_container(node, resolve=True, throw_on_missing=True)
            if OmegaConf.is_config(node := config[key])
            else node
            for key in config
            if key != "hydra"
        }
    for entry in _listed_secrets(tree):  # whatever their names, the user says they are secrets
        if value := os.environ.get(name := str(entry).partition("@")[0]):
            os.environ[f"{PREFIX}OF_{name}"] = value
    conceal("", tree)  # from here on, its secrets are known to `scrub`
    return from_tree(tree)


def _listed_secrets(tree: Tree) -> list[Any]:
    hardware = tree.get("hardware")  # not checked yet
    listed = hardware.get("secret_manager") if isinstance(hardware, dict) else None
    return listed if isinstance(listed, list) else []


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        message = str(error).partition("\nConfig search path")[0].strip()
        key = getattr(error, "full_key", None)
        if secret := re.search(rf"'({PREFIX}\w+)' not found", message):
            message = (
                f"{key} held a secret, which was not stored. Give it again, or set {secret[1]}."
            )
        elif isinstance(error, OmegaConfBaseException):
            message = f"{key}: {message.splitlines()[0]}"
        elif error.__cause__:
            message += f": {str(error.__cause__).splitlines()[0]}"
        raise InputError(message) from None


@functools.cache
def _register_schema() -> None:
    """As plain values, which compose faster than dataclasses. `from_tree` checks the types."""
    version.setbase("1.3")
    store = ConfigStore.instance()
    store.store("_schema", to_tree(Config()))
    for name, task in TASKS.items():
        store.store(name, dataclasses.asdict(task()), group="_task")
