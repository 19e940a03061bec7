"""A whole copy of the model on each device."""

import inspect
from typing import Any

import torch
from lightning.fabric.plugins import ClusterEnvironment
from lightning.pytorch.strategies import DDPStrategy
from torch.nn.parallel import DistributedDataParallel

from expkit.errors import InputError, suggest

# The ranks have started, and joined their group, before there is a strategy.
_ELSEWHERE = {
    "process_group_backend": "strategy.backend",
    "timeout": "run.hang_timeout_s",
    "start_method": "hardware.devices",
    "accelerator": "the hardware group",
    "device_ids": "hardware.devices",
    "precision_plugin": "hardware.precision",
    "checkpoint_io": "the checkpoint keys",
}


class Replicated(DDPStrategy):
    """`args` are those of Lightning's DDPStrategy and of torch's DistributedDataParallel."""

    def __init__(
        self,
        parallel_devices: list[torch.device],
        cluster_environment: ClusterEnvironment,
        **args: Any,
    ) -> None:
        _check(args)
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


def _check(args: dict[str, Any]) -> None:
    takers = (DDPStrategy, DistributedDataParallel)
    known = {name for taker in takers for name in inspect.signature(taker).parameters}
    for name in args:
        if name in _ELSEWHERE:
            raise InputError(f"expkit does not take strategy.args.{name}; use {_ELSEWHERE[name]}.")
        if name not in known:
            advice = suggest(name, known - _ELSEWHERE.keys(), prefix="strategy.args.")
            raise InputError(f"There is no strategy.args.{name}. {advice}")
