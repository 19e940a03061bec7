"""The entry point of `expkit predict`. Ranks have contiguous shares, and each writes one part."""

import csv
from typing import Any, TextIO

from lightning import LightningModule, Trainer

from expkit.cells import inert
from expkit.data.batches import Batch
from expkit.data.index import Index
from expkit.data.order import MASKED
from expkit.runs.assignment import Advance, Assignment
from expkit.tasks.base import Task
from expkit.training.evaluating import assigned
from expkit.training.scoring import Scorer, Stopped
from expkit.training.team import Team
from expkit.training.trace import Trace


def predict(assignment: Assignment, team: Team) -> dict[str, str]:
    """Returns the damaged samples, with their causes."""
    (name,) = assignment.indexes
    assembly, task = assigned(assignment, team, assignment.options["for_task"])
    task.top = assignment.options["top"]
    loader = assembly.loader(assembly.evaluation_supply(name), task)
    loader.start()
    part = assignment.options["parts"][team.rank]
    with open(part, "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        rows = _Rows(file, assignment, assembly.indexes[name], team)
        assembly.trainer([rows]).predict(task, loader, return_predictions=False)
    return rows.bad_samples


class _Rows(Scorer):
    """Writes each batch as it ends. Ranks agree on stops and damage as they do in scoring."""

    def __init__(self, file: TextIO, assignment: Assignment, index: Index, team: Team) -> None:
        self.bad_samples: dict[str, str] = {}
        most_bad = assignment.config.data.max_bad_samples
        super().__init__("predict", team, Trace({}), self.bad_samples, most_bad)
        self._csv, self._store, self._index = csv.writer(file), assignment.store, index

    def on_predict_start(self, trainer: Trainer, task: LightningModule) -> None:
        self.on_validation_start(trainer, task)

    def on_predict_batch_end(
        self,
        trainer: Trainer,
        task: LightningModule,
        outputs: Any,
        batch: Batch,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        assert isinstance(task, Task)
        ids = batch.ticket.ids[batch.ticket.ids != MASKED]  # masked slots come last
        inputs = task.input_columns(self._index, self._store, ids)
        if self._team.leads and batch_idx == 0:
            self._csv.writerow(map(inert, [*inputs, *outputs]))
        for slot, readable in enumerate(batch["weights"][: len(ids)].tolist()):
            answers = [column[slot] if readable else "" for column in outputs.values()]
            self._csv.writerow(map(inert, [*(it[slot] for it in inputs.values()), *answers]))
        self._bad |= batch.bad
        self._team.link.beat()
        if self._cadence.tick():
            if self._confer():
                raise Stopped("Stopped before every input had its answer; nothing was written.")
            self._team.tell(Advance("predict", batch_idx + 1, int(trainer.num_predict_batches[0])))

    def on_predict_end(self, trainer: Trainer, task: LightningModule) -> None:
        self._confer()
