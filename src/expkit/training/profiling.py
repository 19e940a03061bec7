"""Measurements beyond the clock: the profiler's window, and the cost of communication."""

import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from lightning import Callback, LightningModule, Trainer

from expkit.data.batches import Batch
from expkit.runs.folder import RunFolder
from expkit.training.team import Team

TOP_OPERATORS = 10
_MOST_SAMPLED_BYTES = 16 << 20


class Profile(Callback):
    """Traces steps `first` to `last`, and appends the costliest operators to `operators`."""

    def __init__(
        self, window: list[int], folder: RunFolder, team: Team, operators: list[dict[str, Any]]
    ) -> None:
        self._first, self._last = window
        self._folder, self._team, self._operators = folder, team, operators
        self._profiler: torch.profiler.profile | None = None

    def on_train_batch_start(
        self, trainer: Trainer, task: LightningModule, batch: Batch, batch_idx: int
    ) -> None:
        if not self._profiler and self._first <= batch.ticket.step <= self._last:
            self._profiler = torch.profiler.profile()
            self._profiler.start()

    def on_train_batch_end(self, trainer: Trainer, *unused: Any, **named: Any) -> None:
        if trainer.global_step > min(self._last, trainer.max_steps - 1) and self._profiler:
            profiler, self._profiler = self._profiler, None
            profiler.stop()
            with tempfile.TemporaryDirectory() as place:
                profiler.export_chrome_trace(str(path := Path(place, "trace.json")))
                self._folder.store.put(f"profile/rank-{self._team.rank}.json", path)
            self._operators += _costliest(profiler, self._team.device.type)


def _costliest(profiler: torch.profiler.profile, device: str) -> list[dict[str, Any]]:
    field = "self_cpu_time_total" if device == "cpu" else "self_device_time_total"
    costs = [(getattr(it, field) / 1e6, it.key, it.count) for it in profiler.key_averages()]
    total = sum(seconds for seconds, _, _ in costs) or 1
    return [
        {"name": name, "calls": calls, "self_seconds": seconds, "share": seconds / total}
        for seconds, name, calls in sorted(costs, reverse=True)[:TOP_OPERATORS]
    ]


def exchange_seconds(task: LightningModule, team: Team) -> float:
    """How long one step's gradients take to add up over the ranks, when nothing overlaps it."""
    if team.world == 1:
        return 0.0
    trained = [weight for weight in task.parameters() if weight.requires_grad]
    nbytes = sum(weight.numel() * weight.element_size() for weight in trained)
    sample = torch.zeros(min(nbytes, _MOST_SAMPLED_BYTES) // 4 + 1, device=team.device)
    times = []
    for _ in range(4):
        began = time.perf_counter()
        dist.all_reduce(sample)
        sample[0].item()  # waits for the device
        times.append(time.perf_counter() - began)
    sharded = any(hasattr(weight, "to_local") for weight in trained)
    # A sharded step gathers weights twice and scatters gradients, each half of an all-reduce.
    return sorted(times)[1] * nbytes / sample.nbytes * (1.5 if sharded else 1)
