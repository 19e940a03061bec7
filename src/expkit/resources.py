"""What this process may really use of its host, container limits included."""

import math
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import psutil

PROC = Path("/proc")
CGROUPS = Path("/sys/fs/cgroup")

_BF16_FLAGS = {"avx512_bf16", "amx_bf16", "bf16"}
# Files of a memory limit and of the use that counts against it, and the prefix in memory.stat.
_MEMORY_LIMITS = (
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def usable_cores() -> int:
    """The cores in this process's affinity, or its CPU quota rounded up if that is less."""
    cores = len(os.sched_getaffinity(0))
    for group in _groups("cpu"):
        words = _words(group / "cpu.max") or [
            *_words(group / "cpu.cfs_quota_us"),
            *_words(group / "cpu.cfs_period_us"),
        ]
        if len(words) == 2 and words[0].isdigit():  # no quota reads "max" or "-1"
            cores = min(cores, math.ceil(int(words[0]) / int(words[1])))
    return cores


def free_memory() -> int:
    """The bytes that can be taken without swapping or meeting a container's limit."""
    free = psutil.virtual_memory().available
    for group in _groups("memory"):
        for limit_file, use_file, prefix in _MEMORY_LIMITS:
            limit, use = _number(group / limit_file), _number(group / use_file)
            if limit is None or use is None:
                continue
            words = _words(group / "memory.stat")
            stat = dict(zip(words[::2], words[1::2], strict=True))
            # Cached files count as used, but the kernel gives them up on demand.
            cached = sum(int(stat.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
            free = min(free, limit - use + cached)
    return max(free, 0)


def free_shared_memory() -> int:
    """The bytes that /dev/shm can still take. Its size is only a cap on the same memory."""
    try:
        return min(shutil.disk_usage("/dev/shm").free, free_memory())
    except FileNotFoundError:
        return 0


def cpu_has_bf16() -> bool:
    """Whether the CPU multiplies bfloat16 natively. Emulated, it is slower than float32."""
    return not _BF16_FLAGS.isdisjoint(_words(PROC / "cpuinfo"))


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and its ancestors, any of which may hold a limit.

    A container sees its own group at the mount's root, whatever path the kernel gives for it.
    """
    for line in _text(PROC / "self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # cgroup v2 names none
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                yield CGROUPS / (controllers and controller) / folder


def _number(file: Path) -> int | None:
    text = _text(file).strip()
    return int(text) if text.isdigit() else None


def _words(file: Path) -> list[str]:
    return _text(file).split()


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
