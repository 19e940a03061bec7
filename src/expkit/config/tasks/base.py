"""The keys that tasks have in common."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from expkit.config.fields import setting

if TYPE_CHECKING:
    from expkit.config.schema import Config


@dataclass
class TaskConfig:
    name: str = setting("custom", "The task's name in records and reports.")
    _target_: str = setting("", "Its class, a subclass of `expkit.tasks.base.Task`.")
    kind: str = setting("images", "The kind of model and data set that it needs.")
    monitor: str = setting("val/loss", "What `run.monitor=auto` stands for.")
    args: dict[str, Any] = setting({}, "More arguments for `_target_`, checked by its annotations.")
    family: str | None = setting(None, "The built-in task whose keys and checks it has, if any.")

    def __post_init__(self) -> None:
        if (built_in := type(self).name) != TaskConfig.name:
            self.family = built_in

    def check(self, config: "Config") -> None:
        """Raises InputError where the task cannot work with the other groups."""

    def check_settled(self, config: "Config") -> None:
        """Likewise, once the hosts, the strategy and the precision are known."""

    def describe(self, config: "Config") -> list[str]:
        """What a dry run says about the settled `config`, beside the plan."""
        return []

    def rates(self, config: "Config", samples_per_second: float) -> dict[str, float]:
        """The throughput in the task's own units, as metrics."""
        return {}


@dataclass
class ClassificationConfig(TaskConfig):
    monitor: str = setting("val/accuracy", "What `run.monitor=auto` stands for.")
    label_smoothing: float = setting(0.0, "The share of a label spread evenly.", least=0, most=1)
    class_weights: list[float] | dict[str, float] | str | None = setting(
        None,
        "A weight for each class, as a list or by name; `balanced` weighs rare classes up.",
        words=["balanced"],
        least=0,
    )
    loss: dict[str, Any] | None = setting(
        None, "Another loss than cross-entropy: its `_target_` and its arguments."
    )
