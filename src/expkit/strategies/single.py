"""One process on one device."""

import torch
from lightning.fabric.plugins import ClusterEnvironment
from lightning.pytorch.strategies import SingleDeviceStrategy


class Single(SingleDeviceStrategy):
    def __init__(
        self, parallel_devices: list[torch.device], cluster_environment: ClusterEnvironment
    ) -> None:
        super().__init__(parallel_devices[0])
