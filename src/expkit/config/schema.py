"""The whole config, and the way from plain values to it."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from expkit.config.augment import AugmentConfig
from expkit.config.data import DataConfig
from expkit.config.dataset import DatasetConfig
from expkit.config.execution import HardwareConfig, StrategyConfig
from expkit.config.fields import AUTO, setting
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
from expkit.config.values import checked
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


def to_record(config: Config) -> Tree:
    """What ran. A key that is still `auto` has no one value in this run, and becomes null."""

    def section(pairs: list[tuple[str, Any]]) -> Tree:  # users' own mappings don't come here
        return {name: None if value == AUTO else value for name, value in pairs}

    return dataclasses.asdict(config, dict_factory=section)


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
        cls = _task_keys(tree)
    fields = {declared.name: declared for declared in dataclasses.fields(cls)}
    values = {}
    for name, value in tree.items():
        if name not in fields:
            raise InputError(_unknown_key(prefix, str(name), list(fields), tree.get("args")))
        declared = fields[name]
        if dataclasses.is_dataclass(declared.type):
            values[name] = _section(declared.type, value, f"{prefix}{name}.")
        else:
            bounds = (declared.metadata[it] for it in ("words", "least", "most"))
            values[name] = checked(declared.type, value, prefix + name, *bounds)
    return cls(**values)


def _task_keys(tree: Mapping[str, Any]) -> type[TaskConfig]:
    if (family := tree.get("family")) is None:
        return TASKS.get(str(tree.get("name")), TaskConfig)
    if str(family) not in TASKS:
        raise InputError(f"task.family={family} is no built-in task. {suggest(str(family), TASKS)}")
    return TASKS[family]


def _unknown_key(prefix: str, name: str, siblings: list[str], args: Any) -> str:
    if prefix == "trainer." and name in TRAINER_KEYS_ELSEWHERE:
        return f"expkit does not take trainer.{name}; {TRAINER_KEYS_ELSEWHERE[name]}."
    if isinstance(args, Mapping) and name in args:
        return f"There is no key {prefix}{name}. Did you mean {prefix}args.{name}?"
    elsewhere = [key for key, _ in leaves(to_tree(Config())) if key.endswith(f".{name}")]
    if len(elsewhere) == 1:
        return f"There is no key {prefix}{name}. Did you mean {elsewhere[0]}?"
    return f"There is no key {prefix}{name}. {suggest(name, siblings, prefix=prefix)}"
