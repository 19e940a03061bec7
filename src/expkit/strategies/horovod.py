"""A whole copy of the model on each device, with gradients averaged by Horovod."""

import os
import socketserver
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal

import horovod.torch as hvd
import torch
from horovod.runner.http.http_server import RendezvousHandler, RendezvousHTTPServer
from lightning import Trainer
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor

from expkit.errors import InputError
from expkit.strategies.placement import Peers, Placement

_COMPRESSIONS = {"none": hvd.Compression.none, "fp16": hvd.Compression.fp16}


class Horovod(DDPStrategy):
    """Hooks take the place of Horovod's DistributedOptimizer, which averages only when it steps.

    That is too late for clipping and loss scaling, and it would decay weights that were not used.
    """

    def __init__(
        self,
        parallel_devices: list[torch.device],
        cluster_environment: Placement,
        compression: Literal["none", "fp16"] = "none",
        scale_lr: bool = False,
    ) -> None:
        super().__init__(parallel_devices=parallel_devices, cluster_environment=cluster_environment)
        self._team, self._scale_lr = cluster_environment.team, scale_lr
        self._compression = _COMPRESSIONS[compression]
        self._weights: dict[str, Tensor] = {}
        self._hooked: set[str] = set()
        self._under_way: dict[str, tuple[Tensor, int, Any]] = {}
        self._accumulating = False

    def configure_ddp(self) -> None:
        assert self.lightning_module
        _join(self._team)
        self._weights = dict(self.lightning_module.named_parameters())
        _broadcast([*self._weights.values(), *self.lightning_module.buffers()])

    def setup_optimizers(self, trainer: Trainer) -> None:
        super().setup_optimizers(trainer)
        if not self._scale_lr:
            return
        for group in (group for optimizer in self.optimizers for group in optimizer.param_groups):
            group |= {key: group[key] * hvd.size() for key in ("lr", "initial_lr") if key in group}
        for scheduler in (each.scheduler for each in self.lr_scheduler_configs):
            if hasattr(scheduler, "base_lrs"):
                scheduler.base_lrs = [rate * hvd.size() for rate in scheduler.base_lrs]
        if given := getattr(trainer.lightning_module, "given", None):  # a task's own schedule
            given.optimizer.lr *= hvd.size()

    def on_train_start(self) -> None:
        """By now a resume has restored the optimizer's state."""
        for optimizer in self.optimizers:
            for weight in self._weights.values():
                state = sorted(optimizer.state.get(weight, {}).items())
                _broadcast(value for _, value in state if isinstance(value, Tensor))

    @contextmanager
    def block_backward_sync(self) -> Iterator[None]:
        self._accumulating = True
        try:
            yield
        finally:
            self._accumulating = False

    def pre_backward(self, closure_loss: Tensor) -> None:
        for name, weight in self._weights.items():  # at each step, as layers may be unfrozen
            if weight.requires_grad and name not in self._hooked:
                weight.register_post_accumulate_grad_hook(partial(self._send, name))
                self._hooked.add(name)

    def post_backward(self, closure_loss: Tensor) -> None:
        if self._accumulating:
            return
        mine = torch.tensor([it.grad is not None for it in self._weights.values()]).int()
        users = hvd.allreduce(mine, name="users", op=hvd.Sum).tolist()
        for (name, weight), count in zip(self._weights.items(), users, strict=True):
            if count and name not in self._under_way:  # used by another rank or micro-batch
                weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
                self._send(name, weight)
        while self._under_way:
            _, (gradient, handle, context) = self._under_way.popitem()
            gradient.copy_(self._compression.decompress(hvd.synchronize(handle), context))

    def teardown(self) -> None:
        hvd.shutdown()
        super().teardown()

    def _send(self, name: str, weight: Tensor) -> None:
        """Starts a gradient's average while the backward pass goes on."""
        if self._accumulating or weight.grad is None:
            return
        if weight.grad.is_sparse:
            raise InputError(f"strategy=horovod cannot average {name}'s sparse gradient; use ddp.")
        flat = weight.grad.as_strided([weight.numel()], [1])  # Horovod refuses channels_last
        packed, context = self._compression.compress(flat)
        self._under_way[name] = flat, hvd.allreduce_async_(packed, name=f"grad.{name}"), context


@torch.no_grad()
def _broadcast(tensors: Iterable[Tensor]) -> None:
    """As bytes, since Horovod lacks some of torch's types."""
    sent = [(it, it.contiguous().view(-1).view(torch.uint8)) for it in tensors if it.numel()]
    handles = [hvd.broadcast_async_(raw, 0) for _, raw in sent]
    for (tensor, _), handle in zip(sent, handles, strict=True):
        received = hvd.synchronize(handle)
        if not tensor.is_contiguous():  # or it has arrived in place
            tensor.copy_(received.view(tensor.dtype).view(tensor.shape))


class _Rendezvous(RendezvousHTTPServer):
    daemon_threads = True

    def server_bind(self) -> None:
        socketserver.TCPServer.server_bind(self)  # without HTTPServer's look-up of our name


def _join(team: Peers) -> None:
    """Rank 0 stands in for horovodrun's server, so that ranks start as under any strategy."""
    per_host, port = len(team.devices), 0
    if team.rank == 0:
        server = _Rendezvous((team.address, 0), RendezvousHandler, False)
        server.init([])
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = server.server_address[1]
    address, port = team.gather((team.address, port))[0]
    settings = {
        "CONTROLLER": "gloo",
        "CPU_OPERATIONS": "gloo",
        "GLOO_RENDEZVOUS_ADDR": address,
        "GLOO_RENDEZVOUS_PORT": port,
        "GLOO_IFACE": os.environ["GLOO_SOCKET_IFNAME"].partition(",")[0],
        "GLOO_TIMEOUT_SECONDS": 7 * 24 * 3600,  # the launcher times out hung ranks
        "HOSTNAME": f"host-{team.node}",
        "RANK": team.rank,
        "SIZE": team.world,
        "LOCAL_RANK": team.local_rank,
        "LOCAL_SIZE": per_host,
        "CROSS_RANK": team.node,
        "CROSS_SIZE": team.world // per_host,
    }
    os.environ.update({f"HOROVOD_{name}": str(value) for name, value in settings.items()})
    hvd.init()
