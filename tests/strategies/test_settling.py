"""What is decided, and refused, before any process starts."""

import importlib.util
import os
import random
from dataclasses import replace

import pytest

from expkit.config import schedulers
from expkit.config.composing import Composer
from expkit.config.execution import XLA
from expkit.config.machine import OFF_TPU, Gpu, Machine, count_tpus
from expkit.config.schedulers import Scheduled
from expkit.config.settle import settle, world_size
from expkit.errors import InputError
from expkit_launchers.cluster.places import place_of
from expkit_launchers.pinning import cores_of
from expkit_launchers.spawning import environment_of
from running import tiny, train
from samples import write_files
from spies import seen, spy

CPU, GPUS, TPU = Machine(8), Machine(32, gpus=(Gpu("A100", 8),) * 4), Machine(96, tpus=8)
MPI = replace(CPU, scheduled=Scheduled("mpirun", 0, 8, 4))
HOSTS = "hardware=cluster hardware.nodes=2"


def settled(words, machine):
    return settle(Composer().config(words.split()), machine)


@pytest.mark.parametrize(
    ("words", "machine", "name", "devices", "processes"),
    [
        ("strategy=dp", GPUS, "dp", 4, 1),
        ("strategy=dp hardware.devices=4", CPU, "dp", 1, 1),
        ("strategy=horovod", GPUS, "horovod", 4, 4),
        ("strategy=xla", CPU, "xla", 2, 1),
        (HOSTS, TPU, "xla", 8, 2),
        (HOSTS, CPU, "ddp", 1, 2),
        ("", MPI, "ddp", 4, 8),
    ],
)
def test_a_strategy_gets_the_processes_it_asks_for(words, machine, name, devices, processes):
    config = settled(words, machine)
    assert (config.strategy.name, config.hardware.devices) == (name, devices)
    assert world_size(config) == processes
    assert settle(config, machine) == config  # as the other hosts do with it


def test_auto_on_a_tpu_is_the_xla_option():
    assert Composer().config(["strategy=xla"]).strategy == XLA


@pytest.mark.parametrize(
    ("words", "machine", "refusal"),
    [
        (f"strategy=dp {HOSTS}", GPUS, "dp uses one host"),
        (f"strategy=single {HOSTS}", CPU, "single uses one host"),
        (f"strategy=xla {HOSTS}", CPU, "joins no hosts on a CPU"),
        (f"sweep.parallel=2 {HOSTS}", CPU, "one job at a time"),
        ("hardware.nodes=2", CPU, "hardware=cluster"),
        ("strategy=dp hardware.compile=true", GPUS, "cannot use hardware.compile"),
        ("strategy=dp trainer.sync_batchnorm=true", GPUS, "no trainer.sync_batchnorm"),
        ("strategy=dp data.batch_size=6", GPUS, "among 4 devices; use 4 or 8"),
        ("strategy=horovod hardware.precision=bf16-true", CPU, "cannot compute in"),
        ("strategy=xla", GPUS, "does not run on a GPU"),
        ("strategy=fsdp", TPU, "does not run on a TPU"),
        (
            "task=dino",
            replace(TPU, scheduled=Scheduled("srun", 0, 2, 1)),
            "cannot share its centre",
        ),
        ("hardware.devices=2", TPU, "all 8 devices"),
        ("strategy.backend=ccl", CPU, "Intel ended its bindings"),
        ("strategy.backend=nccl", CPU, "needs GPUs"),
        ("strategy=single", MPI, "mpirun started 4 processes on each of 2 hosts"),
        ("hardware.devices=2", MPI, "leave hardware.devices"),
    ],
)
def test_a_combination_that_cannot_work_is_refused(words, machine, refusal):
    with pytest.raises(InputError, match=refusal):
        settled(words, machine)


@pytest.mark.parametrize("strategy", ["horovod", "xla"])
def test_a_missing_extra_names_the_install_command(strategy):
    with pytest.raises(InputError, match=f"make install-{strategy}"):
        settled(f"strategy={strategy} strategy.needs=absent", replace(CPU, here=True))


def test_a_back_end_that_torch_lacks_is_named(tmp_path, pictures):
    with pytest.raises(InputError, match=r"backend=pigeon is not installed; this torch has gloo"):
        train(tmp_path, *tiny(pictures), "strategy=ddp", "strategy.backend=pigeon")


def test_with_torch_xla_installed_no_strategy_asks_the_metadata_server(monkeypatch):
    config = settled("strategy=single hardware.env.PJRT_DEVICE=TPU", CPU)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name == "torch_xla")
    assert environment_of(config) == OFF_TPU


def test_tpus_are_counted_from_the_pci_bus(tmp_path):
    cards = [("0x1ae0", "0x0027")] * 4 + [("0x1ae0", "0x0042"), ("0x8086", "0x005e")]
    for slot, (vendor, device) in enumerate(cards):
        write_files(tmp_path / str(slot), {"vendor": f"{vendor}\n", "device": f"{device}\n"})
    assert count_tpus(tmp_path) == 8


SLURM = "SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=8 SLURM_LOCALID=1 SLURM_JOB_ID=1 SLURM_STEP_ID=0"


@pytest.fixture
def environment(monkeypatch):
    return lambda words: [monkeypatch.setenv(*word.split("=")) for word in words.split()]


@pytest.mark.parametrize(
    ("variables", "address"),
    [
        (
            "RANK=5 WORLD_SIZE=8 LOCAL_RANK=1 LOCAL_WORLD_SIZE=4 TORCHELASTIC_RUN_ID=x "
            "MASTER_ADDR=first MASTER_PORT=400",
            ("first", 401),
        ),
        (
            "PMI_RANK=5 PMI_SIZE=8 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=4 MASTER_ADDR=first",
            ("first", 29500),
        ),
        (
            f"{SLURM} PMI_RANK=5 PMI_SIZE=8 SLURM_STEP_TASKS_PER_NODE=4(x2) "
            "SLURM_STEP_NODELIST=gpu[07,09-11],big",
            ("gpu07", 20016),
        ),
    ],
    ids=["torchrun", "Intel MPI", "srun"],
)
def test_a_schedulers_variables_place_this_process(environment, variables, address):
    environment(variables)
    config = settled("strategy=ddp", MPI)
    place = place_of(config.hardware)
    assert (place.address, place.ranks(config, place.member)) == (address, range(5, 6))


def test_a_batch_script_is_one_process_and_uneven_hosts_are_refused(environment):
    environment("SLURM_PROCID=0 SLURM_NTASKS=8")
    assert schedulers.scheduled() is None
    environment(f"{SLURM} SLURM_STEP_TASKS_PER_NODE=5,3")
    with pytest.raises(InputError, match="the same number of processes"):
        schedulers.scheduled()


@pytest.mark.parametrize(
    "words", ["", "hardware.address=first", "hardware.address=a:1 hardware.node_rank=2"]
)
def test_a_cluster_needs_an_address_and_a_number_within_it(words):
    with pytest.raises(InputError, match=r"hardware\.(address|node_rank)"):
        place_of(Composer().config(f"{HOSTS} {words}".split()).hardware)


def test_pinned_processes_share_no_core_and_keep_to_a_numa_node(tmp_path):
    for cpu in range(16):  # two sockets of four cores, numbered as Linux does, threads last
        siblings = f"{1 << cpu % 8 | 1 << cpu % 8 + 8:04x}"
        files = {f"node{cpu % 2}/id": "", "topology/thread_siblings": siblings}
        write_files(tmp_path / f"cpu{cpu}", files)
    for processes in (2, 4, 8):
        for share in (cores_of(set(range(16)), i, processes, tmp_path) for i in range(processes)):
            assert len({cpu % 2 for cpu in share}) == 1 and share == {cpu ^ 8 for cpu in share}
    rng = random.Random(0)
    for _ in range(20):
        cores = set(rng.sample(range(16), rng.randint(1, 16)))
        processes = rng.randint(1, len(cores))
        shares = [cores_of(cores, i, processes, tmp_path) for i in range(processes)]
        assert sorted(core for share in shares for core in share) == sorted(cores) and all(shares)


def test_ranks_on_a_cpu_run_pinned_in_bf16_and_channels_last(tmp_path, pictures):
    fast = ["strategy=ddp", "hardware.pin_cores=true", "hardware.precision=bf16-mixed"]
    train(tmp_path / "run", *tiny(pictures), *fast, "trainer.max_steps=1", spy("Cores", tmp_path))
    first, second = seen(tmp_path, 0), seen(tmp_path, 1)
    assert (first["dtype"], first["channels_last"]) == ("torch.bfloat16", True)
    assert len(os.sched_getaffinity(0)) == 1 or not {*first["cores"]} & {*second["cores"]}


@pytest.mark.parametrize(
    ("words", "machine", "expected"),
    [
        ("", GPUS, "auto"),
        ("strategy=dp", GPUS, False),
        ("", Machine(8, gpus=(Gpu("T4", 7),)), False),
        ("", CPU, False),
        ("hardware.compile=true", CPU, True),
    ],
)
def test_compiling_is_left_open_only_where_it_may_pay(words, machine, expected):
    assert settled(words, machine).hardware.compile == expected
