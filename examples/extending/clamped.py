"""A strategy: a Lightning strategy that gets its devices, its place, and `strategy.args`."""

import torch
from torch import Tensor
from torch.distributed import GradBucket
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.futures import Future

from expkit.strategies.ddp import Replicated
from expkit.strategies.placement import Placement


class Clamped(Replicated):
    """Bounds each rank's gradient before the average, so that no one rank can wreck a step."""

    def __init__(
        self, parallel_devices: list[torch.device], cluster_environment: Placement, limit: float
    ) -> None:
        super().__init__(parallel_devices, cluster_environment)
        self.limit = limit

    def configure_ddp(self) -> None:
        super().configure_ddp()
        self.model.register_comm_hook(self.limit, _clamped_average)


def _clamped_average(limit: float, bucket: GradBucket) -> Future[Tensor]:
    bucket.buffer().clamp_(-limit, limit)
    return allreduce_hook(None, bucket)
