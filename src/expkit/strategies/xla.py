"""One program over all of a TPU's devices: XLA's SPMD, with each batch sharded."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch_xla
import torch_xla.backends
import torch_xla.core.xla_model as xm
import torch_xla.distributed.spmd as xs
import torch_xla.runtime as xr
from lightning import Trainer
from lightning.pytorch.plugins import Precision
from lightning.pytorch.strategies import SingleDeviceStrategy
from lightning.pytorch.utilities import find_shared_parameters, set_shared_parameters
from lightning_utilities import apply_to_collection
from torch import Tensor
from torchmetrics import Metric

from expkit.data.batches import Batch
from expkit.strategies.placement import Placement

_AXIS = "data"


class Spmd(SingleDeviceStrategy):
    """The task sees one large device. Each step is one graph, and nothing waits for its result.

    With `shard_parameters`, each device keeps a slice of the weights and the optimizer's state.
    """

    def __init__(
        self,
        parallel_devices: list[torch.device],
        cluster_environment: Placement,
        shard_parameters: bool = False,
    ) -> None:
        os.environ["CPU_NUM_DEVICES"] = str(len(parallel_devices))
        if not xr.is_spmd():
            xr.use_spmd()
        super().__init__(torch_xla.device())
        team, self._shards = cluster_environment.team, shard_parameters
        self.global_rank, self.world_size = team.rank, team.world
        self._count = xr.global_runtime_device_count()
        self._mesh = xs.Mesh(np.arange(self._count), (self._count,), (_AXIS,))

    @property
    def is_global_zero(self) -> bool:
        return self.global_rank == 0

    def setup_environment(self) -> None:
        self.precision_plugin = _Precision(self.precision_plugin.precision)
        if self.precision_plugin.precision == "32-true":  # a TPU multiplies in bf16 unless told
            torch_xla.backends.set_mat_mul_precision("highest")

    def model_to_device(self) -> None:
        assert self.model
        tied = find_shared_parameters(self.model)  # moving to XLA unties them
        self.model.to(self.root_device)
        set_shared_parameters(self.model, tied)
        for weight in self.model.parameters():
            self._shard(weight)
        for part in self.model.modules():
            if isinstance(part, Metric):  # it sees the global batch, and gloo takes no XLA tensor
                part.distributed_available_fn = lambda: False

    def setup_optimizers(self, trainer: Trainer) -> None:
        super().setup_optimizers(trainer)
        for optimizer in self.optimizers:  # the compiler does the fusing
            for settings in (optimizer.defaults, *optimizer.param_groups):
                settings |= {key: False for key in ("fused", "foreach") if key in settings}

    def on_train_start(self) -> None:
        for optimizer in self.optimizers:  # what a resume has restored
            apply_to_collection(list(optimizer.state.values()), Tensor, self._shard)
        torch_xla.sync()

    def batch_to_device(
        self, batch: Any, device: torch.device | None = None, dataloader_idx: int = 0
    ) -> Any:
        if isinstance(batch, Batch):
            own = apply_to_collection(batch.own, Tensor, self._scatter)
            batch = replace(batch.map(self._scatter), own=own)
        return super().batch_to_device(batch, device, dataloader_idx)

    def training_step(self, *args: Any, **kwargs: Any) -> Any:
        torch_xla.manual_seed(torch.initial_seed() >> 1)  # which was set for this micro-batch
        return self._own_share(super().training_step(*args, **kwargs), args[0])

    def post_backward(self, closure_loss: Tensor) -> None:
        assert self.lightning_module
        if self.lightning_module.trainer.fit_loop._should_accumulate():
            torch_xla.sync()

    def optimizer_step(self, *args: Any, **kwargs: Any) -> Any:
        return _run(super().optimizer_step(*args, **kwargs))

    def validation_step(self, *args: Any, **kwargs: Any) -> Any:
        return _run(self._own_share(super().validation_step(*args, **kwargs), args[0]))

    def _own_share(self, outputs: Any, batch: Any) -> Any:
        """Every host gets the sums of the global batch, and the hosts' figures are added up."""
        if self.world_size == 1 or not isinstance(batch, Batch):
            return outputs
        return apply_to_collection(outputs, Tensor, lambda total: total / self.world_size)

    def _scatter(self, tensor: Tensor) -> Tensor:
        if not tensor.ndim or len(tensor) * self.world_size % self._count:
            return tensor
        axes = (_AXIS, *[None] * (tensor.ndim - 1))
        sharding = xs.ShardingSpec(self._mesh, axes, minibatch=self.world_size > 1)
        return xm.send_cpu_data_to_device([tensor], self.root_device, sharding)[0]

    def _shard(self, tensor: Tensor) -> None:
        even = [axis for axis, size in enumerate(tensor.shape) if size % self._count == 0]
        if self._shards and even and tensor.device.type == "xla":
            axes = tuple(_AXIS if axis == even[0] else None for axis in range(tensor.ndim))
            xs.mark_sharding(tensor, self._mesh, axes)


def _run(outputs: Any) -> Any:
    """Ends the graph, while `outputs` are alive and so count among its results."""
    torch_xla.sync()
    return outputs


class _Precision(Precision):
    """Lightning's XLA plugin has no mixed precision, and its others have no XLA."""

    def __init__(self, precision: Any) -> None:
        self.precision = precision

    def forward_context(self) -> Any:
        return torch.autocast("xla", torch.bfloat16, enabled=self.precision == "bf16-mixed")
