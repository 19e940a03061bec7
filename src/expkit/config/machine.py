"""What a machine offers to a job, found without torch."""

import ctypes
import functools
import importlib.metadata
import json
import platform
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from expkit import resources
from expkit.config.schedulers import Scheduled, scheduled

_DRIVER = "libcuda.so.1"
_COMPUTE_CAPABILITY_MAJOR = 75
_GOOGLE = "0x1ae0"
# Devices on each chip, by PCI id: v2 and v3, v4, v5p, v5e, v6e.
_TPUS = {"0x0027": 2, "0x005e": 1, "0x0062": 1, "0x0063": 1, "0x006f": 1}
# Without these, torch_xla asks Google's metadata server about TPUs whenever a Trainer is built.
OFF_TPU = {
    "PJRT_DEVICE": "CPU",
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_ACCELERATOR_TYPE": "v4-8",
    "NO_GCE_CHECK": "true",
}


class Gpu(NamedTuple):
    name: str
    generation: int  # the compute capability's first digit


@dataclass(frozen=True)
class Machine:
    cores: int
    cpu_bf16: bool = False
    gpus: tuple[Gpu, ...] = ()
    cpu: str = "CPU"
    tpus: int = 0  # devices, as XLA counts them
    scheduled: Scheduled | None = None  # if torchrun or the like started this process
    here: bool = False  # it is the one that we are on, so what is installed here counts

    def describe(self, accelerator: str, devices: int) -> str:
        cpu = f"{self.cores} cores of {self.cpu}"
        if accelerator == "tpu":
            return f"{devices} TPU devices, {cpu}"
        return f"{devices} x {self.gpus[0].name}, {cpu}" if accelerator == "cuda" else cpu


def this_machine() -> Machine:
    return replace(_hardware(), scheduled=scheduled(), here=True)


@functools.cache
def count_tpus(pci: Path = Path("/sys/bus/pci/devices")) -> int:
    return sum(
        _TPUS.get((device / "device").read_text().strip(), 0)
        for device in pci.glob("*")
        if (device / "vendor").read_text().strip() == _GOOGLE
    )


@functools.cache
def _hardware() -> Machine:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = named[1] if named else platform.machine()
    return Machine(resources.usable_cores(), resources.cpu_has_bf16(), _gpus(), cpu, count_tpus())


def _gpus() -> tuple[Gpu, ...]:
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        return ()
    if importlib.metadata.version("torch").endswith("+cpu"):
        return ()
    # In another process, since one that has started the driver can no longer fork safely.
    listed = subprocess.run([sys.executable, "-m", __name__], capture_output=True, check=True)
    return tuple(Gpu(*gpu) for gpu in json.loads(listed.stdout))


def _ask_driver() -> list[Gpu]:
    driver, count, gpus = ctypes.CDLL(_DRIVER), ctypes.c_int(), []
    if driver.cuInit(0) == 0:
        driver.cuDeviceGetCount(ctypes.byref(count))
    for ordinal in range(count.value):
        device, major, name = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(256)
        driver.cuDeviceGet(ctypes.byref(device), ordinal)
        driver.cuDeviceGetName(name, len(name), device)
        driver.cuDeviceGetAttribute(ctypes.byref(major), _COMPUTE_CAPABILITY_MAJOR, device)
        gpus.append(Gpu(name.value.decode(), major.value))
    return gpus


if __name__ == "__main__":
    print(json.dumps(_ask_driver()))
