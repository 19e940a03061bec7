"""One process, which scatters each batch over its devices."""

from typing import Any

import torch
from lightning.fabric.plugins import ClusterEnvironment
from torch import nn

from expkit.models.parts import size_of
from expkit.strategies.single import Single


class Scattered(Single):
    """The networks run on all devices, and the loss and the update on the first."""

    def __init__(
        self, parallel_devices: list[torch.device], cluster_environment: ClusterEnvironment
    ) -> None:
        super().__init__(parallel_devices, cluster_environment)
        self._devices = parallel_devices

    def _setup_model(self, model: nn.Module) -> nn.Module:
        for network in filter(size_of, model.children()) if len(self._devices) > 1 else ():
            scatter_calls(network, self._devices)
        return model


def scatter_calls(network: nn.Module, devices: list[torch.device]) -> None:
    """As nn.DataParallel, but in place, so that no tensor's name changes."""
    plain, kind = type(network), devices[0].type
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):  # a replica would call the original's guard for CPUs
            vars(layer).pop("forward", None)

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if getattr(self, "_is_replica", False):
            with torch.autocast(kind, *self._autocast):  # torch's threads would take fp16 for bf16
                return plain.__call__(self, *args, **kwargs)
        self._autocast = torch.get_autocast_dtype(kind), torch.is_autocast_enabled(kind)
        return nn.parallel.data_parallel(self, args, devices, module_kwargs=kwargs)

    members = {"__call__": call, "__module__": plain.__module__}
    network.__class__ = type(plain.__name__, (plain,), members)
