"""Hydra's own `hydra.*` keys. Each is honoured, or refused with the key that does its work."""

import re
from typing import Any

from hydra.experimental.callback import Callback
from hydra.types import RunMode
from hydra.utils import get_class
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from expkit.config.secrets import scrub
from expkit.errors import InputError

_DEFAULT_FOLDERS = {
    "run": "outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}",
    "sweep": "multirun/${now:%Y-%m-%d}/${now:%H-%M-%S}",
}
# Jobs are processes that Hydra never enters. By key: the values that ask nothing, and the remedy.
_REFUSED: dict[str, tuple[tuple[Any, ...], str]] = {
    "job.chdir": ((None, False), "jobs run in the working directory, and write to run.dir"),
    "job.env_copy": (([],), "use 'hardware.env.NAME=${oc.env:NAME}'"),
    "job.env_set": (({},), "use hardware.env.NAME=VALUE"),
    "output_subdir": ((None, ".hydra"), "the config is kept as request.yaml and config.yaml"),
    "searchpath": (([],), "use --config-dir, which a resume remembers"),
    "sweep.subdir": (("${hydra.job.num}",), "jobs are numbered, as sweep.json lists them"),
    "verbose": ((False,), "each rank's output is in the run's logs/"),
}
_RESOLVER = re.compile(r"(?<!\\)\$\{hydra:")


def adopt(config: DictConfig) -> DictConfig:
    """Checks a freshly composed config's `hydra` node, and lets `${hydra:KEY}` read it."""
    tree: Any = OmegaConf.to_container(config)
    hydra = tree.pop("hydra")
    for key, (harmless, remedy) in _REFUSED.items():
        section, _, name = key.rpartition(".")
        if hydra.get(section, hydra)[name] not in harmless:
            raise InputError(f"expkit cannot honour hydra.{key}; {remedy}.")
    our_sweeper, our_launcher = is_ours(config.hydra.sweeper), is_ours(config.hydra.launcher)
    if not our_sweeper and OmegaConf.select(config, "sweep.blocks"):
        raise InputError("Only hydra/sweeper=blocks runs sweep.blocks; add 'sweep.blocks=[]'.")
    if not (our_sweeper or our_launcher) and OmegaConf.select(config, "run.dry"):
        raise InputError("This sweeper and launcher would start the jobs; for run.dry, drop one.")
    for name, callback in hydra["callbacks"].items():
        _check_callback(name, callback, our_launcher)
    _redirect(config, tree)
    return config


def is_ours(plugin: DictConfig) -> bool:
    return plugin._target_.startswith("hydra_plugins.expkit_launcher_plugins.")


def asks_for_multirun(config: DictConfig) -> bool:
    return config.hydra.mode == RunMode.MULTIRUN


def folder_of(config: DictConfig, multirun: bool) -> str | None:
    """`hydra.sweep.dir` or `hydra.run.dir`, if the one that applies was set."""
    mode = "sweep" if multirun else "run"
    given: Any = OmegaConf.to_container(config.hydra[mode])
    if given["dir"] == _DEFAULT_FOLDERS[mode]:
        return None
    try:
        return scrub(str(config.hydra[mode].dir))
    except OmegaConfBaseException as error:
        raise InputError(f"hydra.{mode}.dir: {str(error).splitlines()[0]}") from None


def _check_callback(name: str, callback: Any, our_launcher: bool) -> None:
    """Every command is a multirun to Hydra, and only its own launchers call the hooks of a job."""
    try:
        kind = get_class(callback["_target_"])
    except (ImportError, KeyError, TypeError, ValueError):
        raise InputError(f"hydra.callbacks.{name} needs a _target_ that names a class.") from None
    for hook in ("on_run_start", "on_run_end", *("on_job_start", "on_job_end") * our_launcher):
        if getattr(kind, hook, None) not in (None, getattr(Callback, hook)):
            raise InputError(
                f"expkit never calls {hook} of hydra.callbacks.{name}. Use on_multirun_start and "
                "on_multirun_end, or a Lightning callback in trainer.callbacks."
            )


def _redirect(node: Any, plain: Any) -> None:
    """The resolver reads a global that only Hydra's own launchers set."""
    for key, value in plain.items() if isinstance(plain, dict) else enumerate(plain):
        if isinstance(value, dict | list) and "${hydra:" in repr(value):
            _redirect(node[key], value)
        elif isinstance(value, str) and _RESOLVER.search(value):
            node[key] = _RESOLVER.sub("${hydra.", value)
