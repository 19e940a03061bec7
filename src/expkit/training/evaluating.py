"""A task rebuilt from a checkpoint, and its scores on one split."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from expkit.errors import InputError
from expkit.runs.assignment import Assignment
from expkit.runs.checkpoints import Checkpoint
from expkit.tasks.base import Task
from expkit.training.assembly import Assembly, task_class
from expkit.training.scoring import Scorer
from expkit.training.state import final_weights
from expkit.training.team import Team
from expkit.training.trace import Trace


def evaluate(assignment: Assignment, team: Team) -> dict[str, Any]:
    """The entry point of `expkit evaluate`."""
    split = assignment.options["split"]
    assembly, task = assigned(assignment, team, list(assignment.indexes))
    bad: dict[str, str] = {}
    scorer = Scorer(split, team, Trace({}), bad, assignment.config.data.max_bad_samples)
    scorer.step = assignment.options["checkpoint"].step
    task.counts = Counter()
    score(assembly, task, split, scorer)
    counts = sum(team.gather(task.counts), Counter[Any]())
    return {"metrics": scorer.metrics, "bad_samples": bad, **task.details(counts)}


def assigned(assignment: Assignment, team: Team, splits: list[str]) -> tuple[Assembly, Task]:
    """For the commands that use a trained model."""
    assembly, options = Assembly(assignment, team), assignment.options
    return assembly, trained_task(assembly, options["checkpoint"], splits, options["overridden"])


def trained_task(
    assembly: Assembly, checkpoint: Checkpoint, splits: list[str], overridden: Collection[str] = ()
) -> Task:
    """The task with the checkpoint's classes, preprocessing and weights, for use on `splits`."""
    config = assembly.config
    config.model.pretrained = False
    keys = task_class(config.task._target_).preprocessing_keys
    for name, value in checkpoint.header.preprocessing.items():
        if key := keys.get(name):
            section, field = key.split(".")
            if key in overridden and getattr(getattr(config, section), field) != value:
                raise InputError(f"The checkpoint was trained with {key}={value}; leave that out.")
            setattr(getattr(config, section), field, value)
    indexes = {name: assembly.indexes[name] for name in splits}
    task = assembly.task(classes=checkpoint.header.classes, indexes=indexes)
    try:
        task.load_state_dict(final_weights(checkpoint))
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip()[:200]  # it lists every tensor
        raise InputError(f"The model doesn't match {checkpoint.folder.url}: {cause}") from None
    return task


def score(assembly: Assembly, task: Task, split: str, scorer: Scorer) -> None:
    loader = assembly.loader(assembly.evaluation_supply(split), task)
    loader.start()
    scorer.reference = assembly.reference_loader(task)
    assembly.trainer([scorer]).validate(task, loader, verbose=False)
