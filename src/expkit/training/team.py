"""A job's ranks, and the small messages between them.

These go over gloo whatever the strategy, so they never wait behind a device's work.
"""

import socket
from datetime import timedelta
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

import torch
import torch.distributed as dist
from torch import Tensor

from expkit.config.schema import Config
from expkit.errors import InputError
from expkit.runs.assignment import Line, Link, Seat

T = TypeVar("T")

_NEVER = timedelta(days=30)  # the launcher times out hung ranks, and gets their stacks first


class Team:
    def __init__(self, seat: Seat, config: Config, link: Link) -> None:
        self.rank, self.world, self.local_rank = seat.rank, seat.world, seat.local_rank
        self.link, self.address = link, seat.address
        hardware, backend = config.hardware, config.strategy.backend
        self.node = seat.rank * hardware.nodes // seat.world
        on_gpu = hardware.accelerator == "cuda"
        self.devices = [
            torch.device("cuda", i) if on_gpu else torch.device("cpu")
            for i in range(int(hardware.devices))
        ]
        self.device = self.devices[seat.local_rank]
        if on_gpu:
            torch.cuda.set_device(self.device)
        if not dist.is_backend_available(backend):
            have = ", ".join(filter(dist.is_backend_available, ("gloo", "nccl", "ucc")))
            raise InputError(f"strategy.backend={backend} is not installed; this torch has {have}.")
        dist.init_process_group(
            f"cpu:gloo,cuda:{backend}" if on_gpu else backend,
            store=_store(seat),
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
            if isinstance(event, Line):
                print(event.text, flush=True)  # into its log too

    def leave(self) -> None:
        dist.barrier(self.group)  # or a rank that is still reading finds its peer gone, and aborts
        dist.destroy_process_group()


def _store(seat: Seat) -> dist.Store:
    if seat.rendezvous.startswith("file://"):
        return dist.FileStore(seat.rendezvous.removeprefix("file://"), seat.world)
    url, listener = urlsplit(seat.rendezvous), None
    if seat.rank == 0:  # left to itself, torch would listen on every interface
        listener = socket.create_server((url.hostname, url.port), reuse_port=True).detach()
    assert url.hostname and url.port
    return dist.TCPStore(
        url.hostname, url.port, seat.world, seat.rank == 0, _NEVER, master_listen_fd=listener
    )
