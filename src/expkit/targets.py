"""From a `_target_` in the config to the object that it names."""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

from expkit.errors import InputError


def locate(target: str, key: str) -> Any:
    """`key` is where the target stands in the config, for the message."""
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{key}._target_={target} cannot be loaded: {error}. "
            "Your own modules are looked for in the working directory and on PYTHONPATH."
        ) from None


def accepts(function: Any, name: str) -> bool:
    return name in inspect.signature(function).parameters


def call(target: str, key: str, *values: Any, args: Mapping[str, Any], **offered: Any) -> Any:
    """Calls the target with `values`, `args`, and those of `offered` that it declares."""
    function = locate(target, key)
    arguments = {name: value for name, value in offered.items() if accepts(function, name)}
    arguments |= {name: build(value, f"{key}.{name}") for name, value in args.items()}
    try:
        inspect.signature(function).bind(*values, **arguments)
    except TypeError as error:
        raise InputError(f"The arguments in {key} don't suit {target}: {error}.") from None
    return function(*values, **arguments)


def build(node: Any, key: str, **offered: Any) -> Any:
    """As in Hydra, a mapping with a `_target_` stands for that target called with the rest."""
    if isinstance(node, list):
        return [build(item, key) for item in node]
    if not isinstance(node, Mapping):
        return node
    rest = {name: value for name, value in node.items() if name != "_target_"}
    if "_target_" in node:
        return call(node["_target_"], key, args=rest, **offered)
    return {name: build(value, f"{key}.{name}") for name, value in rest.items()}
