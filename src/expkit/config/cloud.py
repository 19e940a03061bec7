"""The `hardware` keys that only cloud launchers read."""

from dataclasses import dataclass


@dataclass
class CloudConfig:
    pass
