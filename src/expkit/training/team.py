"""A job's ranks, and the small messages between them.

These go over gloo whatever the strategy, so they never wait behind a device's work.
"""

from datetime import timedelta
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist
from lightning.fabric.plugins.environments import LightningEnvironment
from torch import Tensor

from expkit.config.execution import HardwareConfig
from expkit.runs.assignment import Link, Seat

T = TypeVar("T")

_NEVER = timedelta(days=30)  # the launcher times out hung ranks, and gets their stacks first


class Team:
    def __init__(self, seat: Seat, hardware: HardwareConfig, link: Link) -> None:
        self.rank, self.world, self.local_rank = seat.rank, seat.world, seat.local_rank
        self.link = link
        on_gpu = hardware.accelerator == "cuda"
        self.devices = [
            torch.device("cuda", i) if on_gpu else torch.device("cpu")
            for i in range(int(hardware.devices))
        ]
        self.device = self.devices[seat.local_rank]
        if on_gpu:
            torch.cuda.set_device(self.device)
        dist.init_process_group(
            "cpu:gloo,cuda:nccl" if on_gpu else "gloo",
            init_method=seat.rendezvous,
            rank=seat.rank,
            world_size=seat.world,
            timeout=_NEVER,
        )
        self.group = self.new_group()

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def new_group(self) -> dist.ProcessGroup:
        """Each thread that talks needs its own."""
        return cast(dist.ProcessGroup, dist.new_group(backend="gloo", timeout=_NEVER))

    def gather(self, value: T, group: dist.ProcessGroup | None = None) -> list[T]:
        """Every rank's value, on every rank."""
        values = [value] * self.world
        if self.world > 1:
            dist.all_gather_object(values, value, group or self.group)
        return values

    def add_up(self, tensor: Tensor) -> Tensor:
        total = tensor.detach().to("cpu", torch.float64, copy=True)
        dist.all_reduce(total, group=self.group)
        return total

    def tell(self, event: Any) -> None:
        """Sends the launcher what all ranks know."""
        if self.leads:
            self.link.send(event)

    def leave(self) -> None:
        dist.barrier(self.group)  # or a rank that is still reading finds its peer gone, and aborts
        dist.destroy_process_group()


class Placement(LightningEnvironment):
    """Tells Lightning that the processes exist, whatever scheduler's variables it finds."""

    def __init__(self, team: Team) -> None:
        super().__init__()
        self._team = team

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return self._team.local_rank

    def node_rank(self) -> int:
        return self._team.rank // len(self._team.devices)
