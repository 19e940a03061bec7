"""A process's place in its job, as a strategy gets it in `cluster_environment`."""

from typing import Protocol, TypeVar

import torch
from lightning.fabric.plugins.environments import LightningEnvironment

T = TypeVar("T")


class Peers(Protocol):
    """A job's ranks, which have already joined torch.distributed's default group."""

    rank: int
    world: int
    local_rank: int
    node: int
    address: str  # by which the other ranks reach this one
    devices: list[torch.device]  # of this host

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""


class Placement(LightningEnvironment):
    """Tells Lightning that the processes exist, whatever scheduler's variables it finds."""

    def __init__(self, team: Peers) -> None:
        super().__init__()
        self.team = team

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return self.team.local_rank

    def node_rank(self) -> int:
        return self.team.node
