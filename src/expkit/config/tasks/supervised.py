"""The keys of `task=supervised`, and those that it shares with `task=lightning`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from expkit.config.fields import setting
from expkit.config.tasks.base import TaskConfig
from expkit.errors import InputError

if TYPE_CHECKING:
    from expkit.config.schema import Config

CUSTOM = "custom"  # the kind of a data set that the user's class reads


@dataclass
class OwnDataConfig(TaskConfig):
    kind: str = setting(CUSTOM, "The kind of model and data set that it needs.")
    dataset: dict[str, Any] = setting(
        {},
        "With dataset=custom: a map-style Dataset's `_target_` and its arguments. It also gets "
        "those of `split`, `train`, `path` and `store` that it declares.",
    )

    def check(self, config: "Config") -> None:
        if self.kind not in (CUSTOM, "images"):
            raise InputError(f"task={self.name} reads pictures or dataset=custom, not {self.kind}.")
        if self.kind == CUSTOM and "_target_" not in self.dataset:
            raise InputError(
                "dataset=custom needs your class, as in task.dataset._target_=my.Rows."
            )
        if self.kind != CUSTOM and self.dataset:
            raise InputError(
                f"dataset={config.dataset.name} ignores task.dataset; add dataset=custom."
            )
        for key in ("mixup", "cutmix"):
            if getattr(config.augment, key):
                raise InputError(f"task={self.name} mixes no samples; set augment.{key}=0.")
        if self.kind == CUSTOM and config.augment.transform:
            raise InputError("augment.transform is for expkit's pictures; give it to your Dataset.")


@dataclass
class SupervisedConfig(OwnDataConfig):
    name: str = setting("supervised", "The task's name in records and reports.")
    _target_: str = setting("expkit.tasks.supervised.Supervised", "Its class.")
    loss: dict[str, Any] = setting(
        {"_target_": "torch.nn.CrossEntropyLoss"},
        "A `_target_` and its arguments. It takes outputs and targets, and gives their mean loss.",
    )


CONFIG = SupervisedConfig
