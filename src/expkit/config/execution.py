"""The groups that say how a run is spread (`strategy`) and what it runs on (`hardware`)."""

from dataclasses import dataclass
from typing import Any

from expkit.config.cloud import CloudConfig
from expkit.config.fields import AUTO, setting

PRECISIONS = ["32-true", "bf16-mixed", "16-mixed", "bf16-true", "64-true"]
SHORT_PRECISIONS = {"32": "32-true", "16": "16-mixed", "bf16": "bf16-mixed", "64": "64-true"}


@dataclass
class StrategyConfig:
    name: str = setting(AUTO, "`auto` is `xla` on a TPU, `single` on one device, else `ddp`.")
    _target_: str = setting(
        "expkit.strategies.ddp.Replicated",
        "A Lightning strategy's class. It gets `parallel_devices`, `cluster_environment`, `args`.",
    )
    spreads: bool = setting(True, "Whether it can use several devices.")
    spans_hosts: bool = setting(True, "Whether it can use several hosts.")
    splits_cpu: bool = setting(True, "Whether it can use a CPU as several devices.")
    one_process: bool = setting(False, "Whether one process drives all the devices of a host.")
    shards: bool = setting(False, "Whether each device holds only a part of the weights.")
    fresh: bool = setting(False, "Whether its processes must start with nothing imported.")
    accelerators: list[str] = setting(["cpu", "cuda"], "What it runs on.")
    precisions: list[str] = setting(PRECISIONS, "What it can compute in.")
    compiles: bool = setting(True, "Whether it works with `hardware.compile`.")
    needs: str | None = setting(None, "A module that must be installed for it.")
    install: str | None = setting(None, "The command that installs that module.")
    backend: str = setting(
        AUTO, "torch.distributed's collective back end; `auto` is `nccl` on GPUs, else `gloo`."
    )
    args: dict[str, Any] = setting({}, "More arguments for `_target_`, checked by its annotations.")

    @property
    def scatters(self) -> bool:
        """Whether it splits each call of a network over GPUs, rather than each step."""
        return self.one_process and "cuda" in self.accelerators


SINGLE = StrategyConfig("single", "expkit.strategies.single.Single", spreads=False)
XLA = StrategyConfig(
    "xla",
    "expkit.strategies.xla.Spmd",
    one_process=True,
    fresh=True,
    accelerators=["cpu", "tpu"],
    precisions=["32-true", "bf16-mixed"],
    compiles=False,
    needs="torch_xla",
    install="make install-xla, and use .venv-xla/bin/expkit; or pip install 'expkit[xla]'",
    args={"shard_parameters": False},
)


@dataclass
class HardwareConfig(CloudConfig):
    name: str = setting(AUTO, "The hardware's name in records and reports.")
    accelerator: str = setting(
        AUTO, "`auto` is a TPU or GPU where there is one.", words=[AUTO, "cpu", "cuda", "tpu"]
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
    address: str | None = setting(
        None, "HOST:PORT where host 0 listens; `auto` takes MASTER_ADDR and MASTER_PORT."
    )
    node_rank: int | str = setting(
        AUTO,
        "This host's number. `auto` is NODE_RANK; without that, the host that has the address is "
        "0, and the others are numbered as they arrive.",
        words=[AUTO],
        least=0,
    )
    join_timeout_s: float = setting(900.0, "How long hosts wait for a late one.", least=1)
    lost_timeout_s: float = setting(60.0, "A host that is silent for this long is lost.", least=1)
    precision: str | int = setting(
        AUTO,
        "`auto` is bf16-mixed where it is native, 16-mixed on older GPUs, else 32-true.",
        words=[AUTO, *PRECISIONS, *SHORT_PRECISIONS],
    )
    compile: bool | str = setting(
        AUTO,
        "Whether to use `torch.compile`; `auto` does for built-in models on recent GPUs, in runs "
        "of 5,000 steps or more.",
        words=[AUTO],
    )
    threads: int | str = setting(
        AUTO, "Compute threads per process; `auto` shares out the cores.", words=[AUTO], least=1
    )
    pin_cores: bool | str = setting(
        AUTO,
        "Whether each process keeps to its own cores and NUMA node. `auto` is on for several "
        "processes on a CPU with at least two cores for each.",
        words=[AUTO],
    )
    env: dict[str, Any] = setting({}, "Environment variables for the workers.")

    @property
    def variables(self) -> dict[str, str]:
        return {name: str(value) for name, value in self.env.items()}
