"""The keys of `task=lightning`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from expkit.config.fields import setting
from expkit.config.tasks.supervised import OwnDataConfig
from expkit.errors import InputError

if TYPE_CHECKING:
    from expkit.config.schema import Config


@dataclass
class LightningConfig(OwnDataConfig):
    name: str = setting("lightning", "The task's name in records and reports.")
    _target_: str = setting("expkit.tasks.hosting.Host", "Its class.")

    def check(self, config: "Config") -> None:
        super().check(config)
        if config.strategy.name == "dp":
            raise InputError("A training_step runs on one device; use strategy=ddp, not dp.")


CONFIG = LightningConfig
