"""A launcher's part of a training job, once its data is staged."""

from collections.abc import Callable
from typing import Any

from expkit.config.devices import processes_per_host
from expkit.config.fields import AUTO
from expkit.config.settle import world_size
from expkit.data.decoded_cache import auto_capacity
from expkit.runs.assignment import Assignment
from expkit.runs.checkpoints import latest
from expkit.runs.result import Result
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
    launchers_here = processes_per_host(config) // len(crew.ranks) if crew else 1
    if launchers_here > 1 and config.data.decoded_cache_gb == AUTO:  # each has a cache of its own
        config.data.decoded_cache_gb = round(auto_capacity() / launchers_here / 1e9, 1)
    if config.model.pretrained and world_size(config) > 1 and not latest(assignment.folder):
        run_ranks(FETCH_WEIGHTS, assignment, stop, on_event, share, crew, alone=True)
    return run_ranks(FIT, assignment, stop, on_event, share, crew)[0]
