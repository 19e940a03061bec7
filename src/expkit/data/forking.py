"""Runs the loader's work in forked processes, through torch's DataLoader."""

import signal
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from expkit.errors import ExpkitError

PREFETCH = 2  # batches that each process has in hand


def in_processes(
    source: Dataset[Any], workers: int, pin: bool = False, sampler: Iterable[Any] | None = None
) -> Iterator[Any]:
    loader = DataLoader(
        source,
        batch_size=None,
        sampler=sampler,
        num_workers=workers,
        collate_fn=lambda item: item,
        pin_memory=pin,
        worker_init_fn=_leave_signals_to_the_rank,
        multiprocessing_context="fork" if workers else None,
        prefetch_factor=PREFETCH if workers else None,
        generator=torch.Generator(),  # or starting it would draw from the model's randomness
    )
    return iter(loader)


def _leave_signals_to_the_rank(worker: int) -> None:
    """A machine that shuts down signals every process, and the rank needs batches to save."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def checked(item: Any) -> Any:
    """Errors travel as values, because DataLoader would put a traceback into their message."""
    if isinstance(item, ExpkitError):
        raise item
    return item
