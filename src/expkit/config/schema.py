"""The whole config, and the way from plain values to it."""

import dataclasses
import math
import types
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, get_args, get_origin

from expkit.config.augment import AugmentConfig
from expkit.config.data import DataConfig
from expkit.config.dataset import DatasetConfig
from expkit.config.execution import HardwareConfig, StrategyConfig
from expkit.config.fields import setting
from expkit.config.model import ModelConfig
from expkit.config.optimization import (
    TRAINER_KEYS_ELSEWHERE,
    OptimizerConfig,
    ScheduleConfig,
    TrainerConfig,
)
from expkit.config.records import CheckpointConfig, LoggerConfig, RunConfig, SweepConfig
from expkit.config.storage import StorageConfig
from expkit.config.tasks import TASKS, TaskConfig
from expkit.errors import InputError, suggest

Tree = dict[str, Any]


@dataclass
class Config:
    seed: int = setting(0, "Seeds everything.", least=0, most=2**63 - 1)
    task: TaskConfig = field(default_factory=TaskConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    strategy: StrategyConfig = field(default_factory=StrategyConfig)
    dataset: DatasetConfig = field(default_factory=DatasetConfig)
    storage: StorageConfig = field(default_factory=StorageConfig)
    data: DataConfig = field(default_factory=DataConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    hardware: HardwareConfig = field(default_factory=HardwareConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    schedule: ScheduleConfig = field(default_factory=ScheduleConfig)
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    checkpoint: CheckpointConfig = field(default_factory=CheckpointConfig)
    logger: LoggerConfig = field(default_factory=LoggerConfig)
    run: RunConfig = field(default_factory=RunConfig)
    sweep: SweepConfig = field(default_factory=SweepConfig)


def from_tree(tree: Mapping[str, Any]) -> Config:
    """Checks every key, type and bound. Keys that are absent take their defaults."""
    return _section(Config, tree, "")


def to_tree(config: Config) -> Tree:
    return dataclasses.asdict(config)


def leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value with its dotted key. A list is one value."""
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _section(cls: Any, tree: Any, prefix: str) -> Any:
    if not isinstance(tree, Mapping):
        name = prefix.rstrip(".")
        raise InputError(f"{name}={tree} sets a whole section; set a key in it, as in {name}.KEY=.")
    if cls is TaskConfig:
        cls = TASKS.get(str(tree.get("name")), cls)
    fields = {declared.name: declared for declared in dataclasses.fields(cls)}
    values = {}
    for name, value in tree.items():
        if name not in fields:
            raise InputError(_unknown_key(prefix, str(name), list(fields)))
        declared = fields[name]
        if dataclasses.is_dataclass(declared.type):
            values[name] = _section(declared.type, value, f"{prefix}{name}.")
        else:
            values[name] = _value(declared, value, prefix + name)
    return cls(**values)


def _unknown_key(prefix: str, name: str, siblings: list[str]) -> str:
    if prefix == "trainer." and name in TRAINER_KEYS_ELSEWHERE:
        return f"expkit sets trainer.{name} itself; use {TRAINER_KEYS_ELSEWHERE[name]}."
    elsewhere = [key for key, _ in leaves(to_tree(Config())) if key.endswith(f".{name}")]
    if len(elsewhere) == 1:
        return f"There is no key {prefix}{name}. Did you mean {elsewhere[0]}?"
    return f"There is no key {prefix}{name}. {suggest(name, siblings, prefix=prefix)}"


class _WrongType(Exception):
    pass


def _value(declared: dataclasses.Field[Any], value: Any, key: str) -> Any:
    words, least, most = (declared.metadata.get(name) for name in ("words", "least", "most"))
    try:
        value = _convert(declared.type, value)
    except _WrongType:
        wanted = _describe(declared.type, words)
        raise InputError(f"{key}={_show(value)} has the wrong type; give {wanted}.") from None
    if words and isinstance(value, str) and value not in words:
        wanted = _describe(declared.type, words)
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


def _describe(kind: Any, words: tuple[str, ...] | None) -> str:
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
