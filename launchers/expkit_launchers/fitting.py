"""A launcher's part of a training job, once its data is staged."""

from collections.abc import Callable
from contextlib import ExitStack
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
from expkit_launchers.paging import likely_bytes, paging_in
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
    config, data = assignment.config, assignment.config.data
    indexes = {split: Index.open(it) for split, it in assignment.indexes.items()}
    timeline = Timeline.of(config.trainer, len(indexes["train"]), data.batch_size, False)
    if pictures := config.dataset.kind not in (TEXT, CUSTOM):
        _refuse_empty_pictures(config, indexes)
    fills = pictures and data.caches_training(timeline.epochs)
    launchers_here = processes_per_host(config) // len(crew.ranks) if crew else 1
    if (fills or launchers_here > 1) and data.decoded_cache_gb == AUTO:
        # Each launcher has a cache of its own.
        data.decoded_cache_gb = round(auto_capacity() / launchers_here / 1e9, 1)
    with ExitStack() as stack:
        # Not with a sweep's share: only its first job waits for imports, and would seem faster.
        if fills and assignment.decoded_cache and launchers_here == 1 and not share:
            nbytes = likely_bytes(config, indexes["train"])
            stack.enter_context(paging_in(assignment.decoded_cache, nbytes))
        if config.model.pretrained and world_size(config) > 1 and not latest(assignment.folder):
            run_ranks(FETCH_WEIGHTS, assignment, stop, on_event, share, crew, alone=True)
        return run_ranks(FIT, assignment, stop, on_event, share, crew)[0]


def _refuse_empty_pictures(config: Config, indexes: dict[str, Index]) -> None:
    """At once, since the ranks would meet them only in mid-epoch."""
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
