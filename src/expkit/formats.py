"""Stored records, which outlive the release that wrote them.

Each states its format. Adding a field with a default keeps the number, since readers ignore what
they don't know. Any other change raises it, and the reader must go on opening the earlier ones.
"""

import dataclasses
import enum
import json
import types
from typing import Any, TypeVar, get_args, get_origin

from expkit.errors import InputError

T = TypeVar("T")


class TooNew(InputError):
    """Not to be taken for damage: what a later release wrote is never rebuilt or skipped."""


class Damaged(InputError, ValueError):
    def __init__(self, where: str, why: object) -> None:
        self.where, self.why = where, " ".join(str(why).split())[:200]
        super().__init__(f"{where} is damaged: {self.why}. Restore it from a copy.")

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return Damaged, (self.where, self.why)


def check_format(stated: Any, where: str, newest: int) -> int:
    if type(stated) is not int or stated < 1:
        raise Damaged(where, "it states no format")
    if stated > newest:
        raise TooNew(
            f"{where} has format {stated}, and this expkit reads up to format {newest}. "
            "Upgrade expkit."
        )
    return stated


def load_json(text: bytes | str, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Damaged(where, error) from None


def load_values(text: bytes | str, where: str, newest: int) -> dict[str, Any]:
    values = load_json(text, where)
    check_format(values.get("format") if isinstance(values, dict) else None, where, newest)
    return values


def load_record(cls: type[T], text: bytes | str, where: str, newest: int) -> T:
    """The dataclass that `dump_record` stored, with each field of its declared type."""
    values = load_values(text, where, newest)
    try:
        return _typed(cls, values, "it")
    except (TypeError, ValueError, OverflowError) as error:
        raise Damaged(where, error) from None


def dump_record(record: Any, newest: int) -> bytes:
    return (json.dumps({"format": newest, **dataclasses.asdict(record)}, indent=1) + "\n").encode()


def _typed(kind: Any, value: Any, name: str) -> Any:
    origin, inner = get_origin(kind), get_args(kind)
    if kind is Any or type(value) is kind:
        return value
    if origin is types.UnionType:  # only ever with None
        return None if value is None else _typed(inner[0], value, name)
    if origin is list and isinstance(value, list):
        return [_typed(inner[0], item, name) for item in value]
    if origin is dict and isinstance(value, dict):
        return {key: _typed(inner[1], item, name) for key, item in value.items()}
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        known = {it.name: it.type for it in dataclasses.fields(kind) if it.name in value}
        return kind(**{key: _typed(it, value[key], key) for key, it in known.items()})  # type: ignore[operator]
    if (kind, type(value)) == (float, int) or isinstance(kind, enum.EnumType):
        return kind(value)
    raise TypeError(f"{name} holds {value!r}")
