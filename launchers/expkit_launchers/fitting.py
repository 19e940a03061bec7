"""A launcher's part of a training job, once its data is staged."""

from collections.abc import Callable
from typing import Any

import numpy as np

from expkit.config.devices import processes_per_host
from expkit.config.fields import AUTO
from expkit.config.schema import Config
from expkit.config.settle import world_size
from expkit.config.tasks.supervised import CUSTOM
from expkit.config.text import TEXT
from expkit.data.decoded_cache import auto_capacity
from expkit.data.index import Index
from expkit.data.indexing.names import examples
from expkit.errors import InputError, count
from expkit.runs.assignment import Assignment
from expkit.runs.checkpoints import latest
from expkit.runs.result import Result
from expkit.runs.timeline import Timeline
from expkit_launchers.ranks import Crew, Share, run_ranks
from expkit_launchers.stopping import Stop

FIT, FETCH_WEIGHTS = "expkit.training.fit.fit", "expkit.training.fit.fetch_weights"


def fit(
    assignment: Assignment,
    stop: Stop,
    on_event: Callable[[Any], None],
    share: Share | None = None,
    crew: Crew | None = None,
) -> Result:
    config = assignment.config
    _check_samples(config, {split: Index.open(it) for split, it in assignment.indexes.items()})
    launchers_here = processes_per_host(config) // len(crew.ranks) if crew else 1
    if launchers_here > 1 and config.data.decoded_cache_gb == AUTO:  # each has a cache of its own
        config.data.decoded_cache_gb = round(auto_capacity() / launchers_here / 1e9, 1)
    if config.model.pretrained and world_size(config) > 1 and not latest(assignment.folder):
        run_ranks(FETCH_WEIGHTS, assignment, stop, on_event, share, crew, alone=True)
    return run_ranks(FIT, assignment, stop, on_event, share, crew)[0]


def _check_samples(config: Config, indexes: dict[str, Index]) -> None:
    """Refuses at once what the indexes show that the ranks would refuse later."""
    Timeline.of(config.trainer, len(indexes["train"]), config.data.batch_size, has_validation=False)
    if config.dataset.kind in (TEXT, CUSTOM):  # their lengths are not those of pictures
        return
    unused = {"val", "test"} if config.run.probe else set()
    if not config.trainer.limit_val_batches:
        unused.add("val")
    used = (index for split, index in indexes.items() if split not in unused)
    empty = sorted(
        {it.describe(i) for it in used for i in np.flatnonzero(it.lengths == 0).tolist()}
    )
    if len(empty) > (limit := config.data.max_bad_samples):
        raise InputError(
            f"The data has {count(len(empty), 'empty picture')}, of 0 bytes: {examples(empty)}. "
            f"Remove or replace what is empty, or skip it with data.max_bad_samples={len(empty)} "
            f"(now {limit})."
        )
