"""From a `_target_` in the config to the object that it names."""

import functools
import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

from expkit.config.values import as_annotated
from expkit.errors import InputError, suggest

# Hydra's own keys. `_convert_` has nothing to do, since the values are plain already.
_SPECIAL = ("_target_", "_args_", "_partial_", "_recursive_", "_convert_")


def locate(target: str, key: str) -> Any:
    """`key` is where the target stands in the config, for the message."""
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{key}._target_={target} cannot be loaded: {error}. Your own modules are looked for "
            "in --config-dir, in the working directory and on PYTHONPATH."
        ) from None


def accepts(function: Any, name: str) -> bool:
    return name in _signature(function).parameters


def call(target: str, key: str, *values: Any, args: Mapping[str, Any], **offered: Any) -> Any:
    """Calls the target with `values`, the section's `args`, and what it declares of `offered`."""
    built = {name: build(value, f"{key}.args.{name}") for name, value in args.items()}
    return _prepared(target, key, f"{key}.args.", list(values), built, offered, whole=True)()


def build(node: Any, key: str, **offered: Any) -> Any:
    """As in Hydra, a mapping with a `_target_` stands for that target called with the rest."""
    if isinstance(node, list):
        return [build(item, key) for item in node]
    if not isinstance(node, Mapping):
        return node
    if "_target_" not in node:
        return {name: build(value, f"{key}.{name}") for name, value in node.items()}
    values, later = list(node.get("_args_", [])), bool(node.get("_partial_"))
    args = {name: value for name, value in node.items() if name not in _SPECIAL}
    if node.get("_recursive_", True):
        values, args = build(values, key), build(args, key)
    ready = _prepared(node["_target_"], key, f"{key}.", values, args, offered, whole=not later)
    return ready if later else ready()


def _prepared(
    target: str,
    key: str,
    prefix: str,
    values: list[Any],
    args: Mapping[str, Any],
    offered: Mapping[str, Any],
    whole: bool,
) -> "functools.partial[Any]":
    """`prefix` is where `args` stand in the config. Unless they are `whole`, more will follow."""
    if not callable(function := locate(target, key)):
        raise InputError(f"{key}._target_={target} is no class or function; name one.")
    signature = _signature(function)
    declared = signature.parameters
    takes_any = any(it.kind is it.VAR_KEYWORD for it in declared.values())
    arguments = {name: value for name, value in offered.items() if name in declared}
    free = [name for name in list(declared)[len(values) :] if name not in offered]
    for name, value in args.items():
        if name not in declared and not takes_any:
            advice = suggest(name, free, prefix=prefix) if free else "Leave it out."
            raise InputError(f"{target} takes no argument {name}. {advice}")
        own = declared.get(name)
        arguments[name] = as_annotated(own, value, prefix + name) if own else value
    try:
        (signature.bind if whole else signature.bind_partial)(*values, **arguments)
    except TypeError as error:
        raise InputError(f"The arguments in {key} don't suit {target}: {error}.") from None
    return functools.partial(function, *values, **arguments)


def _signature(function: Any) -> inspect.Signature:
    try:
        return inspect.signature(function, eval_str=True)
    except Exception:  # annotations are any code, such as names that only type checkers import
        try:
            return inspect.signature(function)
        except (TypeError, ValueError):  # one written in C, such as torch.tensor, tells nothing
            return inspect.signature(lambda *_, **__: None)
