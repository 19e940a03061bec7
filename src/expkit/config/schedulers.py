"""What torchrun, srun, mpirun and horovodrun tell each process that they start."""

import os
import re
from typing import NamedTuple

from expkit.errors import InputError

# The variables for the rank, the number of processes, the local rank, and the number on this host.
# Inner launchers come first, since they inherit the variables of an srun around them.
_VARIABLES = {
    "horovodrun": "HOROVOD_RANK HOROVOD_SIZE HOROVOD_LOCAL_RANK HOROVOD_LOCAL_SIZE",
    "torchrun": "RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE",
    "mpirun": "OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE "
    "OMPI_COMM_WORLD_LOCAL_RANK OMPI_COMM_WORLD_LOCAL_SIZE",
    "mpiexec": "PMI_RANK PMI_SIZE MPI_LOCALRANKID MPI_LOCALNRANKS",
    "srun": "SLURM_PROCID SLURM_STEP_NUM_TASKS SLURM_LOCALID SLURM_STEP_TASKS_PER_NODE",
}


class Scheduled(NamedTuple):
    by: str
    rank: int
    world: int
    per_host: int


def scheduled() -> Scheduled | None:
    """None unless this process is one of several."""
    for by, names in _VARIABLES.items():
        rank, world, local_rank, per_host = map(os.environ.get, names.split())
        by_slurm = by == "mpiexec" and per_host is None  # srun sets PMI_RANK too
        if rank is None or world is None or by_slurm:
            continue
        if world == "1":
            return None
        even = re.fullmatch(r"([1-9]\d*)(\(x\d+\))?", per_host or "1")  # Slurm writes 4(x2)
        if even and rank.isdigit() and world.isdigit():
            found = Scheduled(by, int(rank), int(world), int(even[1]))
            in_blocks = str(found.rank % found.per_host) == (local_rank or "0")
            if in_blocks and found.rank < found.world and found.world % found.per_host == 0:
                return found
        shown = " ".join(f"{name}={os.environ.get(name)}" for name in names.split())
        raise InputError(
            f"{by} must give each host the same number of processes, with consecutive ranks; "
            f"this one has {shown}."
        )
    return None


def meeting_point() -> str | None:
    """HOST:PORT for the first process to listen at, as far as the environment says."""
    env = os.environ
    if "MASTER_ADDR" in env:
        taken = "TORCHELASTIC_RUN_ID" in env  # torchrun itself listens on MASTER_PORT
        return f"{env['MASTER_ADDR']}:{int(env.get('MASTER_PORT', 29500)) + taken}"
    if nodes := env.get("SLURM_STEP_NODELIST"):
        first = re.sub(r"\[(\d+)[^]]*]", r"\1", nodes).partition(",")[0]
        return (
            f"{first}:{20000 + (int(env['SLURM_JOB_ID']) * 16 + int(env['SLURM_STEP_ID'])) % 10000}"
        )
    return None


def job_name(by: str) -> str:
    """The same in all processes of a job on one host, and in no other job there."""
    if by == "horovodrun":  # it starts each process from a parent of its own
        return os.environ.get("HOROVOD_GLOO_RENDEZVOUS_PORT", "")
    names = ("MASTER_PORT", "PMIX_NAMESPACE", "SLURM_JOB_ID", "SLURM_STEP_ID", "PMI_KVSNAME")
    return "-".join(filter(None, map(os.environ.get, names))) or str(os.getppid())
