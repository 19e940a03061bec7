"""A rank's life: join the team, run one entry point, and tell the launcher how it went."""

import ctypes
import faulthandler
import logging
import signal
import traceback
import warnings

import torch
from lightning.fabric.utilities.rank_zero import rank_zero_only

from expkit import targets
from expkit.errors import ExpkitError
from expkit.models.attention import quick_attention
from expkit.runs.assignment import Assignment, Done, Failure, Link, Seat
from expkit.training.team import Team

_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory")
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4

# Advice that doesn't apply here, or that users can do nothing about.
_NOISE = (
    "This DataLoader will create",
    "Found .* module.s. in eval mode",
    "The number of training batches",
    "GPU available but not used",
    "The `srun` command is available",
    "You defined a `validation_step` but",
    ".*LeafSpec",
    "You are using a Python version .* which Google",
    "TypedStorage is deprecated",
    "`broadcast_buffers` is deprecated",
    "FSDP2-wrapped module .* returned a view",
)


def main(entry: str, assignment: Assignment, seat: Seat, link: Link) -> int:
    """`entry` names a function of the assignment and the team."""
    for signum in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signum, lambda *_: setattr(link, "stop_requested", True))
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    link.send(None)  # signals are safe from here on
    print(f"Rank {seat.rank} of {seat.world}, local rank {seat.local_rank}", flush=True)
    try:
        _tune(assignment, seat)
        team = Team(seat, assignment.config, link)
        with quick_attention():
            value = targets.locate(entry, "entry")(assignment, team)
        team.leave()
    except BaseException as error:
        failure = _failure(error)
        print(failure.traceback or failure.message, flush=True)
        link.send(failure)
        return failure.exit_code
    link.send(Done(value))
    return 0


def _tune(assignment: Assignment, seat: Seat) -> None:
    rank_zero_only.rank = seat.rank  # type: ignore[attr-defined]
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in _NOISE:
        warnings.filterwarnings("ignore", message)
    hardware = assignment.config.hardware
    torch.set_num_threads(int(hardware.threads))
    if hardware.precision != "32-true":
        torch.backends.cuda.matmul.allow_tf32 = True
    if hardware.accelerator == "cpu":
        # glibc hands each large tensor's memory back to the kernel, which must then clear it again
        # at every step.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def _failure(error: BaseException) -> Failure:
    if isinstance(error, ExpkitError):
        return Failure(str(error), error.exit_code)
    if isinstance(error, MemoryError) or any(words in str(error) for words in _OUT_OF_MEMORY):
        traceback.print_exception(error)
        return Failure(
            "Out of memory. Lower data.batch_size; or, to continue this run, raise "
            "trainer.accumulate_grad_batches or lower data.eval_batch_size.",
            1,
        )
    summary = traceback.format_exception_only(error)[-1].strip()
    return Failure(summary, 1, "".join(traceback.format_exception(error)))
