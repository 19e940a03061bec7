"""Overrides as people type them, put into Hydra's grammar; and sweeps, expanded into jobs."""

import dataclasses
import itertools
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, get_args

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from expkit.config.schema import Config
from expkit.config.secrets import conceal
from expkit.errors import InputError, suggest

MOST_JOBS = 10_000
_PLUGINS = {
    "hydra/sweeper=optuna": "'expkit[sweep]'",
    "hydra/launcher=submitit_slurm": "hydra-submitit-launcher",
}

Options = Callable[[str], Sequence[str]]  # a group's options; none for any other key


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def tidy(override: str, options_of: Options) -> str:
    """The override as Hydra needs it: quoted if need be, and with secrets as references.

    Values are forced in with `++`, since the schema gives better messages for unknown keys.
    """
    key, value = key_of(override), override.partition("=")[2]
    if override.startswith("~"):
        return override
    if "=" not in override:
        raise InputError(f"{override} is not an override; write it as KEY=VALUE.")
    if options := options_of(key):
        _check_options(key, value, options)
        # Every built-in group is in the defaults list, so `+experiment=` needs no plus.
        return f"{key}={value}" if key in _BUILT_IN_GROUPS else override
    if key.startswith(("hydra.", "hydra/")):
        return override
    if bound := re.fullmatch(r"run\.expect\.(.+?)(?:\.(min|max))?", key):  # names hold slashes
        inner = f"{{{bound[2]}:{value}}}" if bound[2] else quoted(value.strip("'\""))
        return f"++run.expect={{{bound[1]}:{inner}}}"
    if not re.fullmatch(r"[A-Za-z_][\w-]*(\.[\w-]+)*", key, re.ASCII):
        raise InputError(f"{key} is not a key or a config group.")
    parsed = _parse(f"{key}={value}")
    if parsed and parsed.is_sweep_override():
        if hasattr(parsed.value(), "filter"):
            raise InputError(f"{key} is no config group, so glob() has no options to match.")
        choices = list(parsed.sweep_iterator()) if parsed.is_choice_sweep() else []
        plain = [Override._convert_value(choice) for choice in choices]
        if (concealed := [conceal(key, choice) for choice in plain]) != plain:
            value = ",".join(map(_literal, concealed))
        return f"++{key}={value}"
    text = parsed.value() if parsed else value
    if key in _TEXT_KEYS and not isinstance(text, str | None):  # a folder named 007 or [old]
        parsed, text = None, value
    if (concealed := conceal(key, text)) != text or not parsed:
        value = _literal(concealed)
    return f"++{key}={value}"


def expand(
    blocks: Sequence[Mapping[str, Any]], overrides: Sequence[str], options_of: Options
) -> list[list[str]]:
    """Each job's overrides. A block is a grid, and `overrides` narrow the axes that it shares."""
    given = _axes(overrides, options_of)
    grids = [
        _axes([tidy(f"{key}={_listed(it)}", options_of) for key, it in block.items()], options_of)
        for block in blocks
    ]
    known = {choice for grid in grids for axis in grid.values() for choice in axis}
    jobs: dict[tuple[str, ...], None] = {}
    for grid in grids or [{}]:
        axes = dict(grid)
        for key, axis in given.items():  # a value that no block has is added to each
            axes[key] = [it for it in axis if it in grid.get(key, axis) or it not in known]
        if len(jobs) + math.prod(map(len, axes.values())) > MOST_JOBS:
            raise InputError(f"This sweep has more than {MOST_JOBS:,} jobs; narrow it.")
        jobs |= dict.fromkeys(itertools.product(*axes.values()))
    if not jobs:
        raise InputError("No block of this experiment has that combination; see `--cfg job`.")
    return [list(job) for job in jobs]


def is_sweep(override: str) -> bool:
    return bool((parsed := _parse(override)) and parsed.is_sweep_override())


def value_of(override: str) -> Any:
    parsed = _parse(override)
    if not parsed or parsed.is_sweep_override():
        raise InputError(f"{override.lstrip('+')} must give one value here.")
    return parsed.value()


def _axes(overrides: Sequence[str], options_of: Options) -> dict[str, list[str]]:
    axes = {}
    for override in overrides:
        if (parsed := _parse(override)) is None:
            raise InputError(f"{override.lstrip('+')} is not in Hydra's grammar for overrides.")
        if not parsed.is_sweep_override():  # mappings merge, and any other value replaces
            axes[override if "={" in override else key_of(override)] = [override]
            continue
        if not parsed.is_discrete_sweep():
            raise InputError(f"{override.lstrip('+')} needs a search: add hydra/sweeper=optuna.")
        if hasattr(parsed.value(), "filter"):  # glob(...)
            values: Any = parsed.value().filter(list(options_of(key_of(override))))  # type: ignore[union-attr]
        else:
            values = itertools.islice(parsed.sweep_string_iterator(), MOST_JOBS + 1)
        key = parsed.get_key_element()
        axes[key_of(override)] = [tidy(f"{key}={value}", options_of) for value in values]
    return axes


def _listed(values: Any) -> str:
    if not isinstance(values, list):
        return values if isinstance(values, str) else json.dumps(values)
    return ",".join(map(_listed, values))


def _check_options(group: str, value: str, options: Sequence[str]) -> None:
    if re.fullmatch(r"[\w.,-]*", value):  # not a list or a glob
        for option in value.split(","):
            if option.removesuffix(".yaml") not in (*options, "null"):
                advice = suggest(option, options, prefix=f"{group}=")
                if needed := _PLUGINS.get(f"{group}={option}"):
                    advice = f"It needs: pip install {needed}"
                raise InputError(f"There is no {group}={option}. {advice}")


def _parse(override: str) -> Override | None:
    try:
        return _PARSER.parse_override(override)
    except HydraException:
        return None


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _literal(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}:{_literal(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_literal, value))}]"
    return quoted(value) if isinstance(value, str) else json.dumps(value)


def _text_keys(cls: Any, prefix: str = "") -> Iterator[str]:
    for field in dataclasses.fields(cls):
        if dataclasses.is_dataclass(field.type):
            yield from _text_keys(field.type, f"{prefix}{field.name}.")
        elif field.type is str or get_args(field.type) == (str, type(None)):
            yield prefix + field.name


_PARSER = OverridesParser.create()
_TEXT_KEYS = set(_text_keys(Config))
_BUILT_IN_GROUPS = {
    "experiment",
    "debug",
    "reading",
    *(field.name for field in dataclasses.fields(Config)),
}
