"""Replaces each `auto` that depends on the machine, and checks the groups against each other."""

import copy
import importlib.util
import re

from expkit.config.devices import device_count, processes_per_host, settle_devices
from expkit.config.execution import PRECISIONS, SHORT_PRECISIONS
from expkit.config.expectations import bounds_of
from expkit.config.fields import AUTO
from expkit.config.machine import Machine
from expkit.config.schema import Config
from expkit.errors import InputError

MOST_WORKERS = 16  # more rarely helps one GPU, and each holds batches in shared memory


def settle(request: Config, machine: Machine) -> Config:
    """The config that `machine` would run. Raises InputError for one that cannot work."""
    config = copy.deepcopy(request)
    _check_groups(config)
    _check_lengths(config)
    settle_devices(config, machine)
    _settle_precision(config, machine)
    _settle_compile(config, machine)
    config.task.check_settled(config)
    config.data.check(config.augment, config.run.probe, config.hardware.accelerator)
    _settle_batch(config)
    _settle_cores(config, machine)
    config.run.monitor, config.run.monitor_mode = monitor_of(config)
    return config


def world_size(config: Config) -> int:
    """The number of processes."""
    return processes_per_host(config) * config.hardware.nodes


def micro_batch(config: Config) -> int:
    return config.data.batch_size // world_size(config) // config.trainer.accumulate_grad_batches


def monitor_of(config: Config) -> tuple[str, str]:
    """The metric's name, and `min` or `max`."""
    run = config.run
    name = config.task.monitor if run.monitor == AUTO else run.monitor
    mode = "min" if re.search("loss|error|perplexity", name) else "max"
    return name, mode if run.monitor_mode == AUTO else run.monitor_mode


def max_seconds(max_time: str) -> int:
    if not re.fullmatch(r"\d+(:\d+){3}", max_time):
        raise InputError(f"trainer.max_time={max_time} is not DD:HH:MM:SS, such as 00:12:00:00.")
    days, hours, minutes, seconds = map(int, max_time.split(":"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _check_groups(config: Config) -> None:
    task, model, dataset = config.task, config.model, config.dataset
    if not task._target_:
        raise InputError(f"task={task.name} names no class; set task._target_.")
    for group, name, kind in (
        ("model", model.name, model.kind),
        ("dataset", dataset.name, dataset.kind),
    ):
        if kind != task.kind:
            raise InputError(
                f"{group}={name} is for {kind}, but task={task.name} needs {task.kind}; "
                f"choose another {group} or task."
            )
    if model.name is None and model._target_.startswith("expkit."):
        raise InputError("This model option needs a name, as in model.name=resnet34.")
    if dataset.maker and dataset.path != dataset.name:
        raise InputError(
            f"dataset={dataset.name} is built in and takes no dataset.path. "
            "For your own pictures, add dataset=image_folder."
        )
    if model.freeze and not (model.pretrained or model.init_from):
        raise InputError(
            "model.freeze=true would freeze random weights; "
            "add model.pretrained=true or model.init_from."
        )
    if isinstance(model.std, list) and not all(model.std):
        raise InputError(f"model.std={model.std} would divide by zero.")
    if config.logger.needs and not importlib.util.find_spec(config.logger.needs):
        needs = config.logger.needs
        raise InputError(f"logger={config.logger.name} needs {needs}: pip install {needs}")
    task.check(config)
    config.augment.check()
    bounds_of(config.run.expect)


def _check_lengths(config: Config) -> None:
    trainer, schedule, window = config.trainer, config.schedule, config.run.profile_steps
    if trainer.max_epochs == -1 and (trainer.max_steps or -1) < 0:
        raise InputError("The schedule needs a length; give trainer.max_epochs or max_steps one.")
    for key in ("max_epochs", "max_steps", "limit_train_batches"):
        if getattr(trainer, key) == 0:
            raise InputError(f"trainer.{key}=0 leaves nothing to train; give 1 or more.")
        if getattr(trainer, key) == -1:  # Lightning's way to say "no limit"
            setattr(trainer, key, None)
    for key in (
        "limit_train_batches",
        "limit_val_batches",
        "overfit_batches",
        "val_check_interval",
    ):
        if isinstance(value := getattr(trainer, key), float) and value > 1:
            raise InputError(f"trainer.{key}={value} is neither a share nor a whole number.")
    tests = {"dataset.test": config.dataset.test, "dataset.test_shards": config.dataset.test_shards}
    read = "dataset.test_shards" if config.data.layout == "wds" else "dataset.test"
    if any(tests.values()) and not tests[read] and config.dataset.kind == "images":
        raise InputError(
            f"With data.layout={config.data.layout}, the test split is {read}; set it."
        )
    if any(tests.values()) and not trainer.enable_checkpointing:
        raise InputError("dataset.test is scored from a checkpoint; turn checkpointing on.")
    if trainer.val_check_interval == 0:
        raise InputError("To turn validation off, set trainer.limit_val_batches=0.")
    if trainer.deterministic and trainer.benchmark:
        raise InputError("trainer.benchmark picks kernels by chance; drop it, or `deterministic`.")
    if trainer.max_time:
        max_seconds(trainer.max_time)
    if schedule.warmup_steps and schedule.warmup_epochs:
        raise InputError("Set schedule.warmup_steps or schedule.warmup_epochs, not both.")
    if window is not None and (len(window) != 2 or window[0] > window[1]):
        raise InputError(f"run.profile_steps={window} is not [first,last], such as [5,10].")


def _settle_precision(config: Config, machine: Machine) -> None:
    hardware = config.hardware
    on_gpu = hardware.accelerator == "cuda"
    precision = SHORT_PRECISIONS.get(str(hardware.precision), hardware.precision)
    if precision == AUTO and on_gpu:
        oldest = min(gpu.generation for gpu in machine.gpus)
        precision = "bf16-mixed" if oldest >= 8 else "16-mixed" if oldest == 7 else "32-true"
    elif precision == AUTO:
        precision = "bf16-mixed" if machine.cpu_bf16 or hardware.accelerator == "tpu" else "32-true"
    if precision not in PRECISIONS:
        raise InputError(f"hardware.precision={precision} is not one of {', '.join(PRECISIONS)}.")
    if precision == "16-mixed" and not on_gpu:
        raise InputError("hardware.precision=16-mixed needs a GPU; on a CPU use bf16-mixed.")
    strategy = config.strategy
    if precision not in strategy.precisions:
        raise InputError(
            f"strategy={strategy.name} cannot compute in hardware.precision={precision}; "
            f"choose {' or '.join(strategy.precisions)}."
        )
    hardware.precision = precision


def _settle_compile(config: Config, machine: Machine) -> None:
    """Where it may pay, `auto` is left for the ranks, which know the run's length."""
    hardware, strategy = config.hardware, config.strategy
    recent = hardware.accelerator == "cuda" and min(it.generation for it in machine.gpus) >= 8
    built_in = config.model._target_.startswith("expkit.")
    if hardware.compile == AUTO and not (recent and built_in and strategy.compiles):
        hardware.compile = False
    if hardware.compile and not strategy.compiles:
        raise InputError(f"strategy={strategy.name} cannot use hardware.compile; leave it off.")


def _settle_batch(config: Config) -> None:
    data, devices = config.data, device_count(config)
    micro_batches = config.trainer.accumulate_grad_batches
    parts = devices * micro_batches
    if data.device_batch_size:
        data.batch_size = data.device_batch_size * parts
    paired = bool(config.augment.mixup or config.augment.cutmix)
    unit = parts * (2 if paired else 1)
    if data.batch_size % unit:
        below = data.batch_size - data.batch_size % unit
        among = f"{devices} process{'es' * (devices > 1)}"
        among = f"{devices} devices" if devices > world_size(config) else among
        among += f" of {micro_batches} micro-batches" * (micro_batches > 1)
        among += " in the pairs that mixup and cutmix need" * paired
        sizes = " or ".join(str(size) for size in (below, below + unit) if size)
        raise InputError(
            f"data.batch_size={data.batch_size} does not divide among {among}; use {sizes}."
        )
    if data.eval_batch_size == AUTO:
        data.eval_batch_size = micro_batch(config)
    # A process splits its batch evenly among its devices; spare slots are masked.
    each = devices // world_size(config)
    data.eval_batch_size = -(-int(data.eval_batch_size) // each) * each


def _settle_cores(config: Config, machine: Machine) -> None:
    hardware, data = config.hardware, config.data
    processes = processes_per_host(config)
    cores = max(1, machine.cores // processes)
    if hardware.pin_cores == AUTO:
        ours = hardware.accelerator == "cpu" and not machine.scheduled
        hardware.pin_cores = ours and processes > 1 and cores > 1
    if config.run.probe == "input":
        workers = cores if cores > 1 else 0
    elif hardware.accelerator != "cpu":
        workers = max(1, cores - 1)
    else:  # the model needs the cores, and a worker that takes one stalls all of its threads
        workers = cores // 4
    workers = min(workers, MOST_WORKERS)
    if data.workers == AUTO:
        data.workers = workers
    if hardware.threads == AUTO:  # not from data.workers, so that sweeping it changes no result
        hardware.threads = max(1, cores - workers)
