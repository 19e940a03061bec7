"""What each rank's torchmetrics have gathered and not yet reported, which no state_dict holds."""

import io
from typing import Any

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor
from torchmetrics import Metric, MetricCollection

from expkit.runs.checkpoints import Checkpoint
from expkit.tasks.base import Task
from expkit.training.team import Team
from expkit.training.tensor_files import TensorFile

NAME = "metrics"  # among the tensors, since a Metric may keep every prediction of an epoch


def collect(task: Task, team: Team) -> dict[str, Tensor]:
    """Ranks call it together."""
    if not (metrics := _metrics_of(task)):
        return {}
    for part in task.modules():
        if isinstance(part, MetricCollection):
            part.values(copy_state=False)  # brings those that share a state up to date
    ours = {
        path: {
            "state": _copied(metric.metric_state, "cpu"),
            "updates": metric.update_count,
            "last": _copied(metric._forward_cache, "cpu"),
            "names": [name for name, it in task.logged.trained.items() if it is metric],
        }
        for path, metric in metrics.items()
        if metric.update_called and _holds_tensors(metric)
    }
    if not any(ranks := team.gather(ours)):
        return {}
    torch.save(ranks, file := io.BytesIO())
    return {NAME: torch.frombuffer(file.getbuffer(), dtype=torch.uint8)}


def restore(checkpoint: Checkpoint, task: Task, team: Team) -> None:
    """With fewer ranks than before, each takes over several states."""
    metrics = _metrics_of(task)
    if not metrics or NAME not in (file := TensorFile(checkpoint.folder.store)).contents:
        return
    data = file.fill({NAME: file.empty(NAME)})[NAME].numpy().tobytes()
    ranks = torch.load(io.BytesIO(data), "cpu", weights_only=True)
    for path, metric in metrics.items():
        saved = [each[path] for each in ranks if path in each]
        for place, each in enumerate(saved[team.rank :: team.world]):
            state = _copied(each["state"], metric.device)
            if place and _merges(metric):
                metric._reduce_states(state)
            elif not place:
                vars(metric).update(state, _update_count=each["updates"])
        if saved:  # on every rank, since they compute it together
            metric._forward_cache = _copied(saved[0]["last"], metric.device)
            task.logged.trained |= dict.fromkeys(saved[0]["names"], metric)


def _metrics_of(task: Task) -> dict[str, Metric]:
    return {path: it for path, it in task.named_modules() if isinstance(it, Metric)}


def _holds_tensors(metric: Metric) -> bool:
    """As torchmetrics asks. Other objects could run code when loaded."""
    lists = (it if isinstance(it, list) else [it] for it in metric.metric_state.values())
    return all(isinstance(it, Tensor) for each in lists for it in each)


def _merges(metric: Metric) -> bool:
    return all(
        metric._reductions[name] or isinstance(it, list) for name, it in metric.metric_state.items()
    )


def _copied(value: Any, device: torch.device | str) -> Any:
    return apply_to_collection(value, Tensor, lambda it: it.detach().to(device, copy=True))
