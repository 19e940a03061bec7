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

    def check_settled(self, config: "Config") -> None:
        if (strategy := config.strategy).scatters:
            raise InputError(
                f"A training_step runs on one device; use strategy=ddp, not {strategy.name}."
            )


CONFIG = LightningConfig
