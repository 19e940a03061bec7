"""Weights, gradients and optimizer state sharded over the devices."""

import torch
from lightning.fabric.plugins import ClusterEnvironment
from lightning.pytorch.strategies import DDPStrategy
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from expkit.models.parts import blocks_of, size_of


class Sharded(DDPStrategy):
    """Lightning's FSDPStrategy refuses a CPU and cannot clip by norm; `fully_shard` does both.

    A block of `min_params` or more is gathered by itself, and the rest of a network together.
    """

    def __init__(
        self,
        parallel_devices: list[torch.device],
        cluster_environment: ClusterEnvironment,
        min_params: int = 1_000_000,
    ) -> None:
        super().__init__(parallel_devices=parallel_devices, cluster_environment=cluster_environment)
        self.min_params = min_params

    def model_to_device(self) -> None:
        """Left to `configure_ddp`, so that no device ever holds the whole model."""
        if self.lightning_module and self.lightning_module.trainer.state.fn != "fit":
            super().model_to_device()

    def configure_ddp(self) -> None:
        assert self.lightning_module
        mesh = init_device_mesh(self.root_device.type, (self.world_size,))
        for weight in self.lightning_module.parameters():
            weight.data = weight.data.contiguous()  # FSDP cannot shard channels_last
        for network in filter(size_of, self.lightning_module.children()):
            large = [block for block in blocks_of(network) if size_of(block) >= self.min_params]
            for unit in [*large, network]:
                fully_shard(unit, mesh=mesh, reshard_after_forward=True)
        super().model_to_device()
