"""The checks that run in the ranks, as entry points of the worker."""

import math
import re
import time
from collections.abc import Callable

import torch
from lightning import LightningModule, Trainer
from torch import Tensor, nn

from expkit.errors import ExpkitError, InputError
from expkit.runs.assignment import Assignment
from expkit.runs.journal import read_journal
from expkit.runs.timeline import Timeline
from expkit.training.assembly import Assembly
from expkit.training.team import Team

_WIDTH = 8
_LOG_SECONDS = 10.0  # for the launcher to write a rank's line to its log
_TIMED_BYTES = 16 << 20
_SEAT = "Global rank {}, local rank {}, world size {}"


class _Trivial(LightningModule):
    """Two steps whose outcome is known, on numbers that every precision holds."""

    def __init__(self, at_start: Callable[[Trainer], None]) -> None:
        super().__init__()
        self.model = nn.Linear(_WIDTH, _WIDTH, bias=False)
        nn.init.zeros_(self.model.weight)
        self.at_start, self.output = at_start, math.nan

    def on_train_start(self) -> None:
        self.at_start(self.trainer)

    def training_step(self, batch: Tensor) -> Tensor:
        loss = self.model(batch).mean()
        self.output = loss.item()
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=1.0)


def _input(rank: int) -> float:
    return 1.0 if rank else 4.0  # so that a rank that learns alone is far from the mean


def _fit(
    assignment: Assignment, team: Team, at_start: Callable[[Trainer], None] = lambda _: None
) -> float:
    """The model's output for ones, after a step on `_input`."""
    model = _Trivial(at_start)
    batches = (torch.full((1, _WIDTH), value) for value in (_input(team.rank), 1.0))
    Assembly(assignment, team).trainer([], max_steps=2).fit(model, batches)
    return model.output


def ranks(assignment: Assignment, team: Team) -> str:
    def log_seat(trainer: Trainer) -> None:
        print(_SEAT.format(trainer.global_rank, trainer.local_rank, trainer.world_size), flush=True)

    _fit(assignment, team, log_seat)
    for rank in range(team.world if team.leads else 0):
        due = _SEAT.format(rank, rank % len(team.devices), team.world)
        if (logged := _logged_seat(assignment, rank)) != due:
            raise ExpkitError(
                f'Rank {rank} logged "{logged}" in place of "{due}". The strategy must take its '
                "ranks from the cluster_environment that it is given."
            )
    return f"{team.world} on {team.device.type}; each logged its rank, local rank and world size"


def _logged_seat(assignment: Assignment, rank: int) -> str:
    deadline = time.monotonic() + _LOG_SECONDS
    while time.monotonic() < deadline:
        log = read_journal(assignment.folder.store, f"logs/rank-{rank}.log").decode()
        if line := re.search(_SEAT.format(*[r"\S+"] * 3), log):
            return line[0]
        time.sleep(0.01)
    return "nothing"


def collectives(assignment: Assignment, team: Team) -> str:
    said = []

    def timed(name: str, call: Callable[[], object], due: object) -> float:
        times = []
        for _ in range(3):
            began = time.perf_counter()
            got = call()
            times.append(time.perf_counter() - began)
            if got != due:
                raise ExpkitError(
                    f"{name} gave {got} on rank {team.rank}, in place of {due}. "
                    "Check the strategy, the driver and the links between the devices."
                )
        said.append(f"{name} {min(times) * 1e3:.1f} ms")
        return min(times)

    def exercise(trainer: Trainer) -> None:
        strategy, world = trainer.strategy, team.world
        mine = torch.tensor([team.rank + 1.0], device=team.device)
        large = mine.expand(_TIMED_BYTES // 4)

        def added() -> list[float]:
            total = strategy.reduce(large.contiguous(), reduce_op="sum")
            return [extreme.item() for extreme in total.aminmax()]

        timed("barrier", strategy.barrier, None)
        timed("broadcast", lambda: strategy.broadcast(team.rank), 0)
        everyone = list(range(1, world + 1))
        timed("all-gather", lambda: strategy.all_gather(mine).flatten().tolist(), everyone)
        seconds = timed("all-reduce", added, [sum(everyone)] * 2)
        said[-1] += f" for {_TIMED_BYTES >> 20} MiB ({_TIMED_BYTES / seconds / 1e9:.1f} GB/s)"

    _fit(assignment, team, exercise)
    return ", ".join(said) if team.world > 1 else "one rank, so nothing is exchanged"


def strategy(assignment: Assignment, team: Team) -> str:
    config = assignment.config
    due = -sum(map(_input, range(team.world))) / team.world
    for rank, output in enumerate(team.gather(_fit(assignment, team))):
        if not math.isclose(output, due, rel_tol=0.02):
            raise ExpkitError(
                f"After a step, rank {rank}'s model gives {output:.3g} in place of {due:.3g}: "
                f"strategy={config.strategy.name} does not average the gradients. "
                "Check strategy.args, or try strategy=ddp."
            )
    return f"{config.strategy.name} in {config.hardware.precision} took a correct step"


def data(assignment: Assignment, team: Team) -> tuple[str, int]:
    """What was found, and the bytes of one checkpoint."""
    config, assembly = assignment.config, Assembly(assignment, team)
    samples = len(assembly.indexes["train"])
    timeline = Timeline.of(config.trainer, samples, config.data.batch_size, False)
    task = assembly.task(timeline)
    began = time.perf_counter()
    batch = assembly.loader(assembly.train_supply(timeline, 0), task, training=True).next()
    seconds = max(team.gather(time.perf_counter() - began))
    if len(batch.bad) > config.data.max_bad_samples:
        name, why = next(iter(batch.bad.items()))
        raise InputError(f"{name} is damaged: {why}. Replace it, or raise data.max_bad_samples.")
    # A trained weight is saved with up to two moments.
    saved = sum(it.nbytes * (3 if it.requires_grad else 1) for it in task.parameters())
    where = "an emulated bucket" if assignment.store.emulated else assignment.store.url
    where = f"dataset={config.dataset.name}" if config.dataset.maker else where
    text = f"each rank read a batch of {batch.samples} in {seconds:.2f} s, from {where}"
    return f"{text} ({samples:,} training samples)", saved
