"""What the tasks on the user's own Dataset share."""

from typing import Any

from torch import Tensor

from expkit.config.tasks.supervised import OwnDataConfig
from expkit.data.batches import Batch
from expkit.data.datasets import Datasets
from expkit.errors import InputError
from expkit.tasks.base import Columns, Setup


def datasets_of(given: Setup, scores: bool = True) -> Datasets:
    """With the splits in use made already, so that loader workers share them."""
    assert isinstance(given.task, OwnDataConfig) and given.store
    datasets = Datasets(given.task.dataset, given.dataset, given.store)
    if scores and given.timeline and given.timeline.has_validation:
        datasets.refuse_augmented(given.indexes["val"])
    for index in given.indexes.values():
        datasets.open(index.keys[0])
    return datasets


def output_columns(outputs: Any, batch: Batch) -> Columns:
    """A column for each number of a sample's outputs: a tensor, or a dict or tuple of them."""
    if isinstance(outputs, list | tuple):
        outputs = {f"output{place}": part for place, part in enumerate(outputs)}
    rows = ((batch["weights"] > 0).cumsum(0) - 1).clamp(min=0).cpu()  # empty slots have none
    columns: Columns = {}
    for name, part in (outputs if isinstance(outputs, dict) else {"output": outputs}).items():
        if not isinstance(part, Tensor) or part.shape[:1] != (max(batch.samples, 1),):
            raise InputError(f"To predict, {name} must be a tensor with a row for each sample.")
        table = (part.float() if part.is_floating_point() else part).cpu()[rows]
        numbers = table.reshape(len(rows), -1).numpy().T
        for i, column in enumerate(numbers):
            columns[f"{name}_{i}" if len(numbers) > 1 else name] = list(column)
    return columns
