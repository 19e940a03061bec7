"""Scores a checkpoint on one split."""

from expkit.errors import InputError
from expkit.runs.checkpoints import Checkpoint
from expkit.tasks.base import Task
from expkit.training.assembly import Assembly
from expkit.training.scoring import Scorer
from expkit.training.state import final_weights


def trained_task(assembly: Assembly, checkpoint: Checkpoint, splits: list[str]) -> Task:
    """The task with the checkpoint's classes and weights, for use on `splits`."""
    assembly.config.model.pretrained = False
    indexes = {name: assembly.indexes[name] for name in splits}
    task = assembly.task(classes=checkpoint.header.classes, indexes=indexes)
    try:
        task.load_state_dict(final_weights(checkpoint))
    except RuntimeError as error:
        raise InputError(f"The model doesn't match {checkpoint.folder.url}: {error}") from None
    return task


def score(assembly: Assembly, task: Task, split: str, scorer: Scorer) -> None:
    loader = assembly.evaluation_loader(split, task)
    loader.start()
    assembly.trainer([scorer]).validate(task, loader, verbose=False)
