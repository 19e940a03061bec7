"""`data.trace`: the keys of each batch, as it is used."""

import json
from contextlib import ExitStack

import numpy as np

from expkit.data.index import Index
from expkit.data.order import MASKED
from expkit.runs.folder import RunFolder
from expkit.runs.journal import Journal, read_journal, rewrite_journal
from expkit.runs.progress import Progress

FOLDER = "trace"


class Trace:
    """Writes nothing until it is opened."""

    def __init__(self, indexes: dict[str, Index]) -> None:
        self._indexes = indexes
        self._journal: Journal | None = None

    def open(self, folder: RunFolder, rank: int, stack: ExitStack) -> None:
        self._journal = stack.enter_context(Journal(folder.store, f"{FOLDER}/rank-{rank}.jsonl"))

    def write(self, split: str, step: int, ids: np.ndarray) -> None:
        if self._journal:
            keys = list(self._indexes[split].keys.take(ids[ids != MASKED]))
            self._journal.write(json.dumps({"split": split, "step": step, "keys": keys}) + "\n")

    def flush(self) -> None:
        if self._journal:
            self._journal.flush()


def rewind_traces(folder: RunFolder, progress: Progress) -> None:
    """Drops the lines of work that is about to be done again, perhaps on other ranks."""

    def counts(line: dict[str, int | str]) -> bool:
        last = {"train": progress.step - 1, "val": progress.validated_step}.get(str(line["split"]))
        return last is not None and int(line["step"]) <= last

    for name in (f"{FOLDER}/{name}" for name in folder.names(FOLDER) if name.endswith(".jsonl")):
        lines = read_journal(folder.store, name).splitlines(keepends=True)
        kept = [line for line in lines if line.endswith(b"\n") and counts(json.loads(line))]
        if kept != lines:
            rewrite_journal(folder.store, name, b"".join(kept))
