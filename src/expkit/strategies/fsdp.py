"""Weights, gradients and optimizer state sharded over the devices."""

from collections import Counter

import torch
from lightning.fabric.plugins import ClusterEnvironment
from lightning.pytorch.strategies import DDPStrategy
from torch import nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard

from expkit.models.deferring import materialise
from expkit.models.parts import blocks_of, size_of


class Sharded(DDPStrategy):
    """Lightning's FSDPStrategy refuses a CPU and cannot clip by norm; `fully_shard` does both.

    A block of `min_params` or more is gathered by itself, and the rest of a network together.
    With `replicate_across_hosts`, each host holds a whole copy, sharded over its own devices.
    """

    materialises = True  # a task leaves its deferred weights to this strategy

    def __init__(
        self,
        parallel_devices: list[torch.device],
        cluster_environment: ClusterEnvironment,
        min_params: int = 1_000_000,
        replicate_across_hosts: bool = False,
    ) -> None:
        super().__init__(parallel_devices=parallel_devices, cluster_environment=cluster_environment)
        self.min_params, self.replicate_across_hosts = min_params, replicate_across_hosts

    def model_to_device(self) -> None:
        """Left to `configure_ddp`, so that no device ever holds the whole model."""
        if self.lightning_module and self.lightning_module.trainer.state.fn != "fit":
            materialise(self.lightning_module)
            super().model_to_device()

    def configure_ddp(self) -> None:
        assert self.lightning_module
        mesh = self._mesh()
        for network in filter(size_of, self.lightning_module.children()):
            self._shard_network(network, mesh)
        super().model_to_device()

    def _mesh(self) -> DeviceMesh:
        kind, local = self.root_device.type, self.num_processes
        if not self.replicate_across_hosts or self.world_size == local:
            return init_device_mesh(kind, (self.world_size,))
        shape = (self.world_size // local, local)
        return init_device_mesh(kind, shape, mesh_dim_names=("replicate", "shard"))

    def _shard_network(self, network: nn.Module, mesh: DeviceMesh) -> None:
        uses = _uses(network)
        waiting = dict.fromkeys(
            block
            for block in blocks_of(network)
            if size_of(block) >= self.min_params
            # A weight that is tied to one outside its block is gathered with the whole network.
            if all(uses[key] == count for key, count in _uses(block).items())
        )

        def shard_block(block: nn.Module) -> None:
            if block in waiting:
                del waiting[block]
                _shard(block, mesh)

        materialise(network, shard_block)
        for unit in [*waiting, network]:
            _shard(unit, mesh)


def _uses(module: nn.Module) -> Counter[int]:
    return Counter(id(weight) for _, weight in module.named_parameters(remove_duplicate=False))


def _shard(unit: nn.Module, mesh: DeviceMesh) -> None:
    for weight in unit.parameters():
        if not weight.is_contiguous():  # FSDP cannot shard channels_last
            weight.data = weight.data.contiguous()
    fully_shard(unit, mesh=mesh, reshard_after_forward=True)
