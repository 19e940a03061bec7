"""Checks one value against its type and bounds."""

import functools
import inspect
import math
import operator
import types
from collections.abc import Mapping
from typing import Any, Literal, Union, get_args, get_origin

from expkit.errors import InputError, suggest


class _WrongType(Exception):
    pass


def checked(
    kind: Any,
    value: Any,
    key: str,
    words: tuple[str, ...] = (),
    least: float | None = None,
    most: float | None = None,
) -> Any:
    """`value` as a `kind`. Text must be one of `words`, and numbers within `least` and `most`."""
    try:
        value = _convert(kind, value)
    except _WrongType:
        wanted = _describe(kind, words)
        raise InputError(f"{key}={_show(value)} has the wrong type; give {wanted}.") from None
    if words and isinstance(value, str) and value not in words:
        wanted = _describe(kind, words)
        advice = suggest(value, words) if len(words) > 1 else f"Give {wanted}."
        raise InputError(f"{key}={value} is not allowed. {advice}")
    parts = value.values() if isinstance(value, dict) else value
    for number in parts if isinstance(value, list | dict) else [value]:
        if not isinstance(number, int | float):
            continue
        if least is not None and number < least:
            raise InputError(f"{key}={_show(value)} is too small; give {least} or more.")
        if most is not None and number > most:
            raise InputError(f"{key}={_show(value)} is too large; give {most} or less.")
    return value


def as_annotated(parameter: inspect.Parameter, value: Any, key: str) -> Any:
    """`value` checked for a parameter of anyone's function, where its annotation is a plain one."""
    kind, words = _plain(parameter.annotation)
    if kind is None or (type(value) is float and float in (kind, *get_args(kind))):  # inf too
        return value
    try:
        if parameter.default is not parameter.empty:
            _convert(kind, parameter.default)
    except _WrongType:  # as in `lr: int = 0.1`, the annotation is not meant
        return value
    return checked(kind, value, key, words)


def _plain(annotation: Any) -> tuple[Any, tuple[str, ...]]:
    """The type as a config field would declare it, and its words; None if none could."""
    origin, inner = get_origin(annotation), get_args(annotation)
    if any(annotation is kind for kind in (bool, int, float, str, types.NoneType)):
        return annotation, ()
    if origin is Literal and all(isinstance(word, str) for word in inner):
        return str, inner
    if origin not in (list, Union, types.UnionType) or not inner:
        return None, ()
    kinds, words = zip(*map(_plain, inner), strict=True)
    if None in kinds:
        return None, ()
    if origin is list:
        return types.GenericAlias(list, kinds), ()
    return functools.reduce(operator.or_, kinds), () if str in inner else sum(words, ())


def _convert(kind: Any, value: Any) -> Any:
    origin, inner = get_origin(kind), get_args(kind)
    if kind is Any or (type(value) in (inner if origin is types.UnionType else [kind])):
        if isinstance(value, float) and not math.isfinite(value):
            raise _WrongType
        return value
    if origin is types.UnionType:
        for option in inner:
            try:
                return _convert(option, value)
            except _WrongType:
                continue
    elif origin is list and isinstance(value, list | tuple):
        return [_convert(inner[0], item) for item in value]
    elif origin is dict and isinstance(value, Mapping):
        return {str(name): _convert(inner[1], item) for name, item in value.items()}
    elif kind in (float, str) and type(value) is int:  # a folder may well be named 2024
        return kind(value)
    elif kind is int and type(value) is float and value.is_integer():  # 1e5
        return int(value)
    raise _WrongType


def _describe(kind: Any, words: tuple[str, ...]) -> str:
    if isinstance(kind, types.UnionType):
        return " or ".join(_describe(option, words) for option in get_args(kind))
    names = {
        int: "a whole number",
        float: "a number",
        bool: "true or false",
        str: " or ".join(words) if words else "text",
        list: "a list, as in [a,b]",
        dict: "a mapping, as in {a:b}",
        types.NoneType: "null",
    }
    return names[get_origin(kind) or kind]


def _show(value: Any) -> str:
    return "null" if value is None else str(value)
