"""A whole copy of the model on each device."""

from typing import Any

import torch
from lightning.fabric.plugins import ClusterEnvironment
from lightning.pytorch.strategies import DDPStrategy


class Replicated(DDPStrategy):
    def __init__(
        self,
        parallel_devices: list[torch.device],
        cluster_environment: ClusterEnvironment,
        **args: Any,
    ) -> None:
        defaults: dict[str, Any] = {
            # Only rank 0's statistics are ever used; they are shared out before each validation.
            "broadcast_buffers": False,
            # Otherwise DDP regroups its buckets after the first step, which changes the order of
            # sums, and a resumed run differs from an unbroken one.
            "find_unused_parameters": True,
            "gradient_as_bucket_view": True,
        }
        super().__init__(
            parallel_devices=parallel_devices,
            cluster_environment=cluster_environment,
            **(defaults | args),
        )
