"""The checkpoints in a run's folder: which there are, and which to keep.

Each is a folder of tensors in torch.distributed.checkpoint's layout. Its header is written last,
and a folder without one is not a checkpoint.
"""

import json
import os
import re
import zlib
from dataclasses import dataclass, field
from typing import Any

from expkit.errors import InputError
from expkit.formats import Damaged, dump_record, load_record
from expkit.runs.folder import RunFolder
from expkit.runs.journal import local_path
from expkit.runs.progress import Progress

FORMAT = 1
FOLDER, HEADER = "checkpoints", "checkpoint.json"


@dataclass
class Header:
    progress: Progress
    classes: list[str]
    preprocessing: dict[str, Any]
    network: str  # the prefix of the tensors that `export` writes and `model.init_from` reads
    values: dict[str, Any] = field(default_factory=dict)  # state that is no tensor


@dataclass(frozen=True)
class Checkpoint:
    folder: RunFolder
    header: Header

    @property
    def step(self) -> int:
        return self.header.progress.step


def folder_for(run: RunFolder, step: int) -> RunFolder:
    return run.child(f"{FOLDER}/step-{step:08d}")


def commit(folder: RunFolder, header: Header) -> None:
    _sync(folder)
    values = json.loads(dump_record(header, FORMAT))
    summed = json.dumps(values | {"checksum": _checksum(values)}, indent=1)
    folder.store.write(HEADER, f"{summed}\n".encode())
    _sync(folder)


def _checksum(values: dict[str, Any]) -> int:
    """The header holds tensors too: those of callbacks and schedulers."""
    return zlib.crc32(json.dumps(values).encode())


def _sync(folder: RunFolder) -> None:
    """Older checkpoints are deleted next, so this one must outlast a power cut."""
    if place := local_path(folder.store):
        for path in (*place.iterdir(), place, place.parent):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def open_checkpoint(folder: RunFolder) -> Checkpoint | None:
    if not (text := folder.store.get(HEADER)):  # a power cut can leave it empty
        return None
    where = folder.store.url_of(HEADER)
    header, values = load_record(Header, text, where, FORMAT), json.loads(text)
    if "checksum" in values and values.pop("checksum") != _checksum(values):
        raise Damaged(where, "it has changed since it was written")
    return Checkpoint(folder, header)


def latest(run: RunFolder) -> Checkpoint | None:
    before: list[int] = []
    steps = _steps(run)
    while steps != before:  # a live run may have replaced the listed ones meanwhile
        for step in reversed(steps):
            if checkpoint := open_checkpoint(folder_for(run, step)):
                return checkpoint
        steps, before = _steps(run), steps
    return None


def choose(folder: RunFolder, which: str = "best") -> Checkpoint:
    """From a run's folder: `best`, `last` or a step. A checkpoint's own folder gives itself."""
    if checkpoint := open_checkpoint(folder):
        return checkpoint
    if (last := latest(folder)) is None:
        raise InputError(
            f"{folder.url} holds no checkpoint. Give a run's folder; in a sweep, a job's."
        )
    step = {"best": last.header.progress.monitor.step, "last": last.step}.get(which, which)
    if step is None:  # never validated
        return last
    if str(step).isdecimal() and (checkpoint := open_checkpoint(folder_for(folder, int(step)))):
        return checkpoint
    kept = ", ".join(map(str, _steps(folder)))
    raise InputError(f"{folder.url} has no checkpoint {which}; choose best, last or from {kept}.")


def prune(run: RunFolder, newest: Progress, keep: int) -> None:
    """Called once `newest` is committed. Also clears what killed saves left."""
    steps = _steps(run)
    whole = [step for step in steps if folder_for(run, step).store.stat(HEADER)]
    for step in set(steps) - {*whole[-keep:], newest.monitor.step}:
        store = folder_for(run, step).store
        store.delete(HEADER)  # first, so that half a deletion leaves no checkpoint
        run.store.delete(f"{FOLDER}/step-{step:08d}")


def _steps(run: RunFolder) -> list[int]:
    matches = (re.fullmatch(r"step-(\d{8,})/", name) for name in run.names(FOLDER))
    return sorted(int(match[1]) for match in matches if match)
