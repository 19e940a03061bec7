import os
import subprocess
import sys

import pytest

from expkit import resources

MB = 1 << 20


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Writes the kernel's files for a host of 16 cores."""
    monkeypatch.setattr(resources, "PROC", tmp_path / "proc")
    monkeypatch.setattr(resources, "CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(16)))

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


def test_cores_follow_the_affinity_and_nothing_heavy_is_imported():
    script = (
        "import os, sys; from expkit import resources\n"
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        "print(resources.usable_cores(), {'torch', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 set()\n"


@pytest.mark.parametrize(("quota", "cores"), [("max", 16), (250_000, 3), (100, 1), (10**7, 16)])
def test_a_v2_quota_on_an_ancestor_limits_the_cores(host, quota, cores):
    host(
        {
            "proc/self/cgroup": "0::/pod/job",
            "cgroup/pod/cpu.max": f"{quota} 100000",
            "cgroup/pod/job/cpu.max": "max 100000",
        }
    )
    assert resources.usable_cores() == cores


@pytest.mark.parametrize(("quota", "cores"), [(-1, 16), (400_000, 4)])
def test_a_v1_container_finds_its_quota_at_the_mounts_root(host, quota, cores):
    host(
        {
            "proc/self/cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
            "cgroup/cpu/cpu.cfs_quota_us": quota,
            "cgroup/cpu/cpu.cfs_period_us": 100_000,
        }
    )
    assert resources.usable_cores() == cores


@pytest.mark.parametrize(("high", "free"), [("max", 40 * MB), (80 * MB, 20 * MB), (MB, 0)])
def test_a_v2_limit_counts_cached_files_as_free_but_not_shared_memory(host, high, free):
    stat = f"file {50 * MB}\nshmem {20 * MB}\nactive_file {10 * MB}\ninactive_file {20 * MB}"
    host(
        {
            "proc/self/cgroup": "0::/",
            "cgroup/memory.max": 100 * MB,
            "cgroup/memory.high": high,
            "cgroup/memory.current": 90 * MB,
            "cgroup/memory.stat": stat,
        }
    )
    assert resources.free_memory() == free
    assert resources.free_shared_memory() <= free


def test_the_tightest_v1_limit_decides(host):
    host(
        {
            "proc/self/cgroup": "4:memory:/slurm/job\n0::/",
            "cgroup/memory/slurm/memory.limit_in_bytes": 100 * MB,
            "cgroup/memory/slurm/memory.usage_in_bytes": 70 * MB,
            "cgroup/memory/slurm/memory.stat": f"inactive_file 0\ntotal_inactive_file {5 * MB}",
            "cgroup/memory/slurm/job/memory.limit_in_bytes": 9223372036854771712,
            "cgroup/memory/slurm/job/memory.usage_in_bytes": 60 * MB,
        }
    )
    assert resources.free_memory() == 35 * MB


def test_without_cgroups_the_host_decides(host):
    assert resources.usable_cores() == 16
    assert 0 < resources.free_memory() <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.parametrize(
    ("line", "native"),
    [
        ("flags : avx2 avx512f avx512_bf16", True),
        ("flags : avx512f amx_bf16", True),
        ("Features : fp asimd bf16 i8mm", True),
        ("flags : avx2 avx512f avx512bw f16c", False),
    ],
)
def test_only_native_bf16_counts(host, line, native):
    host({"proc/cpuinfo": line})
    assert resources.cpu_has_bf16() is native
