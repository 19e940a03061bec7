"""Settles what a job runs on: its accelerator, devices, hosts and strategy."""

import copy
import importlib.util
from dataclasses import replace

from expkit.config.execution import SINGLE, XLA
from expkit.config.fields import AUTO
from expkit.config.machine import Machine
from expkit.config.schedulers import Scheduled
from expkit.config.schema import Config
from expkit.errors import InputError

_KINDS = {"cpu": "CPU", "cuda": "GPU", "tpu": "TPU"}


def device_count(config: Config) -> int:
    return int(config.hardware.devices) * config.hardware.nodes


def processes_per_host(config: Config) -> int:
    return 1 if config.strategy.one_process else int(config.hardware.devices)


def settle_devices(config: Config, machine: Machine) -> None:
    hardware = config.hardware
    if hardware.accelerator == AUTO:
        hardware.accelerator = "tpu" if machine.tpus else "cuda" if machine.gpus else "cpu"
    if hardware.name == AUTO:
        hardware.name = _KINDS[hardware.accelerator].lower()
    if config.strategy.name == AUTO and hardware.accelerator == "tpu":
        config.strategy = replace(copy.deepcopy(XLA), args=XLA.args | config.strategy.args)
    if machine.scheduled:
        _fit_to_scheduler(config, machine.scheduled)
    _count_devices(config, machine)
    _check_hosts(config)
    if (strategy := config.strategy).name == AUTO:
        single = replace(copy.deepcopy(SINGLE), backend=strategy.backend)
        config.strategy = single if device_count(config) == 1 else replace(strategy, name="ddp")
    _check_strategy(config)
    _settle_backend(config)
    needs = strategy.needs or config.strategy.needs
    if machine.here and needs and not importlib.util.find_spec(needs):
        install = strategy.install or f"pip install {needs}"
        raise InputError(f"strategy={strategy.name} needs {needs}: {install}")


def _fit_to_scheduler(config: Config, given: Scheduled) -> None:
    hardware, strategy = config.hardware, config.strategy
    nodes = given.world // given.per_host
    started = f"{given.by} started {given.per_host} processes on each of {nodes} hosts"
    if not strategy.spreads or (strategy.one_process and given.per_host > 1):
        raise InputError(f"{started}, but strategy={strategy.name} is one; choose strategy=ddp.")
    if hardware.devices == AUTO and not strategy.one_process:
        hardware.devices = given.per_host
    if hardware.nodes not in (1, nodes) or given.per_host not in (1, hardware.devices):
        raise InputError(f"{started}; leave hardware.devices and hardware.nodes out.")
    hardware.nodes, hardware.many_hosts = nodes, True
    hardware.address = hardware.address or AUTO


def _count_devices(config: Config, machine: Machine) -> None:
    hardware, strategy = config.hardware, config.strategy
    kind, have = _KINDS[hardware.accelerator], len(machine.gpus)
    if hardware.accelerator == "cpu":
        have = 1 if strategy.name == AUTO or hardware.nodes > 1 else 2
    elif hardware.accelerator == "tpu":
        have = machine.tpus
    if not have:
        raise InputError(f"This machine has no {kind} that torch can use; choose hardware=cpu.")
    if hardware.devices == AUTO:
        hardware.devices = have if strategy.spreads else 1
    if kind == "CPU" and not strategy.splits_cpu:
        hardware.devices = 1
    devices = int(hardware.devices)
    if kind == "GPU" and devices > have:
        raise InputError(f"hardware.devices={devices}, but this job can use only {have} GPUs.")
    if kind == "TPU" and devices != have and strategy.one_process:
        raise InputError(f"A job uses all {have} devices of its TPU; leave hardware.devices out.")
    if devices > 1 and not strategy.spreads:
        raise InputError(
            f"strategy={strategy.name} uses one device, not hardware.devices={devices}; "
            "choose strategy=ddp or strategy=fsdp."
        )


def _check_hosts(config: Config) -> None:
    hardware, strategy = config.hardware, config.strategy
    if hardware.address and config.sweep.parallel > 1:
        raise InputError("A cluster runs one job at a time; set sweep.parallel=1.")
    if hardware.nodes == 1:
        return
    if not hardware.many_hosts:
        raise InputError(
            f"hardware={hardware.name} is one machine; set hardware.nodes=1, or hardware=cluster."
        )
    if not (strategy.spreads and strategy.spans_hosts):
        raise InputError(
            f"strategy={strategy.name} uses one host, not hardware.nodes={hardware.nodes}; "
            "choose strategy=ddp or strategy=fsdp."
        )
    if strategy.one_process and hardware.accelerator == "cpu":
        raise InputError(f"strategy={strategy.name} joins no hosts on a CPU; choose strategy=ddp.")
    if strategy.one_process and (config.augment.mixup or config.augment.cutmix):
        raise InputError(f"strategy={strategy.name} has no mixup or cutmix on several hosts.")


def _check_strategy(config: Config) -> None:
    accelerator, strategy = config.hardware.accelerator, config.strategy
    if accelerator not in strategy.accelerators:
        raise InputError(
            f"strategy={strategy.name} does not run on a {_KINDS[accelerator]}; choose "
            "strategy=auto, or other hardware."
        )
    if config.model.activation_checkpointing and strategy.one_process and accelerator == "cuda":
        raise InputError(f"strategy={strategy.name} has no activation checkpointing; choose ddp.")
    if config.trainer.sync_batchnorm and accelerator != "cuda":
        raise InputError("trainer.sync_batchnorm needs GPUs; on a CPU, leave it off.")
    if config.trainer.sync_batchnorm and strategy.one_process:
        raise InputError(f"strategy={strategy.name} has no trainer.sync_batchnorm; choose ddp.")


def _settle_backend(config: Config) -> None:
    """Whether torch was built with it is for the ranks to say, since that takes torch."""
    strategy, on_gpu = config.strategy, config.hardware.accelerator == "cuda"
    if strategy.backend == AUTO:
        strategy.backend = "nccl" if on_gpu else "gloo"
    refusals = {
        "nccl": None if on_gpu else "needs GPUs",
        "xccl": "is for Intel's GPUs, which Lightning does not support",
        "ccl": "is not installed, and Intel ended its bindings with torch 2.8",
        "mpi": "is not in torch's wheels, and is not needed to run under mpirun",
    }
    if why := refusals.get(strategy.backend):
        raise InputError(f"strategy.backend={strategy.backend} {why}; use gloo.")
