"""Writes checkpoints in the background, one at a time."""

import copy
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import torch
from torch import Tensor

from expkit.errors import ExpkitError
from expkit.models.parts import local_part
from expkit.runs import checkpoints
from expkit.runs.checkpoints import Header
from expkit.runs.folder import RunFolder
from expkit.training.team import Team
from expkit.training.tensor_files import write_tensors


class Saver:
    """`before_commit` makes the records last that a resume from the checkpoint relies on."""

    def __init__(
        self, run: RunFolder, team: Team, keep: int, before_commit: Callable[[], None]
    ) -> None:
        self._run, self._team, self._keep, self._before_commit = run, team, keep, before_commit
        self._group = team.new_group()
        self._thread = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,))
        self._pending: Future[None] | None = None
        self._copies: dict[str, Tensor] = {}

    def save(self, tensors: dict[str, Tensor], header: Header, may_be_infinite: set[str]) -> None:
        """Returns once the tensors are copied. Without tensors, it rewrites the header alone."""
        self.wait()
        staged = {
            name: self._copy(name, tensor)
            for name, tensor in tensors.items()
            # Of a tensor that every rank has, rank 0's counts; BatchNorm's statistics differ.
            # XLA's hosts must all take part in fetching a tensor.
            if self._team.leads or local_part(tensor) is not tensor or tensor.device.type == "xla"
        }
        job = (staged if tensors else None, copy.deepcopy(header), may_be_infinite)
        self._pending = self._thread.submit(self._write, *job)

    def check(self) -> None:
        """Raises the error of a save that has failed."""
        if self._pending and self._pending.done():
            self.wait()

    def wait(self) -> None:
        pending, self._pending = self._pending, None
        if pending:
            pending.result()

    def _copy(self, name: str, tensor: Tensor) -> Tensor:
        # Reused, since fresh memory costs more than the copy.
        if name in self._copies and self._copies[name].shape == tensor.shape:
            local_part(self._copies[name]).copy_(local_part(tensor.detach()))
        else:
            self._copies[name] = tensor.detach().to("cpu", copy=True)
        return self._copies[name]

    def _write(
        self, tensors: dict[str, Tensor] | None, header: Header, may_be_infinite: set[str]
    ) -> None:
        step = header.progress.step
        spoilt = [
            name
            for name, tensor in (tensors or {}).items()
            if not _is_finite(local_part(tensor), name in may_be_infinite)
        ]
        if names := [name for said in self._team.gather(spoilt, self._group) for name in said]:
            raise ExpkitError(
                f"{names[0]} is not finite after step {step - 1}, so no checkpoint was written; "
                "earlier ones are kept. Lower optimizer.lr, or raise hardware.precision."
            )
        folder = checkpoints.folder_for(self._run, step)
        with self._together(folder):
            self._before_commit()
        with self._together(folder):
            if tensors is not None:
                write_tensors(folder.store, tensors, self._group)
            if self._team.leads:
                checkpoints.commit(folder, header)
                checkpoints.prune(self._run, header.progress, self._keep)

    @contextmanager
    def _together(self, folder: RunFolder) -> Iterator[None]:
        """All ranks leave it at once, and fail if any has.

        So a rank that is about to fail neither gets rank 0 killed in mid-commit, nor waits in vain.
        """
        fault = None
        try:
            yield
        except (OSError, ExpkitError) as error:
            fault = f"The checkpoint {folder.url} could not be saved: {error}"
        if fault := next(filter(None, self._team.gather(fault, self._group)), None):
            raise ExpkitError(fault)


def _is_finite(tensor: Tensor, may_be_infinite: bool) -> bool:
    if not tensor.is_floating_point() or math.isfinite(tensor.sum()):  # the quickest pass
        return True
    ends = torch.stack(torch.aminmax(tensor))  # the sum may only have overflowed
    return not ends.isnan().any() if may_be_infinite else bool(ends.isfinite().all())
