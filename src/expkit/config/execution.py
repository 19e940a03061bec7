"""The groups that say how a run is spread (`strategy`) and what it runs on (`hardware`)."""

from dataclasses import dataclass
from typing import Any

from expkit.config.cloud import CloudConfig
from expkit.config.fields import AUTO, setting

PRECISIONS = ["32-true", "bf16-mixed", "16-mixed", "bf16-true", "64-true"]
SHORT_PRECISIONS = {"32": "32-true", "16": "16-mixed", "bf16": "bf16-mixed", "64": "64-true"}


@dataclass
class StrategyConfig:
    name: str = setting(AUTO, "`auto` is `single` on one device and `ddp` on several.")
    _target_: str = setting(
        "expkit.strategies.ddp.Replicated",
        "A Lightning strategy's class. It gets `parallel_devices`, `cluster_environment`, `args`.",
    )
    spreads: bool = setting(True, "Whether it can use several devices.")
    args: dict[str, Any] = setting({}, "More arguments for `_target_`.")


SINGLE = StrategyConfig("single", "expkit.strategies.single.Single", spreads=False)


@dataclass
class HardwareConfig(CloudConfig):
    name: str = setting(AUTO, "The hardware's name in records and reports.")
    accelerator: str = setting(
        AUTO, "`auto` is `cuda` where there is a GPU.", words=[AUTO, "cpu", "cuda"]
    )
    devices: int | str = setting(
        AUTO,
        "Devices per node. `auto` is every GPU. On a CPU a device is a process, and `auto` is 1, "
        "or 2 for a strategy that spreads.",
        words=[AUTO],
        least=1,
    )
    nodes: int = setting(1, "Hosts that share the job.", least=1)
    many_hosts: bool = setting(False, "Whether this hardware can have several `nodes`.")
    precision: str | int = setting(
        AUTO,
        "`auto` is bf16-mixed where it is native, 16-mixed on older GPUs, else 32-true.",
        words=[AUTO, *PRECISIONS, *SHORT_PRECISIONS],
    )
    compile: bool | str = setting(
        AUTO, "Whether to use `torch.compile`; `auto` is off.", words=[AUTO]
    )
    threads: int | str = setting(
        AUTO, "Compute threads per process; `auto` shares out the cores.", words=[AUTO], least=1
    )
    env: dict[str, Any] = setting({}, "Environment variables for the workers.")
