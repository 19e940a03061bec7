"""Builds Lightning's Trainer and its strategy."""

from collections.abc import Sequence
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger

from expkit import targets
from expkit.config.devices import processes_per_host
from expkit.config.schema import Config
from expkit.strategies.placement import Placement
from expkit.training.lightning_loop import take_over
from expkit.training.team import Team


def build_trainer(
    config: Config,
    team: Team,
    callbacks: Sequence[Callback],
    loggers: Sequence[Logger],
    **arguments: Any,
) -> Trainer:
    hardware, chosen, given = config.hardware, config.strategy, config.trainer
    strategy = targets.call(
        chosen._target_,
        "strategy",
        args=chosen.args,
        parallel_devices=team.devices,
        cluster_environment=Placement(team),
    )
    trainer = Trainer(
        accelerator=team.device.type,  # for a TPU, the host's; the strategy knows the devices
        devices=processes_per_host(config),
        num_nodes=hardware.nodes,
        precision=hardware.precision,  # type: ignore[arg-type]
        strategy=strategy,
        callbacks=list(callbacks),
        logger=list(loggers) or False,
        deterministic=given.deterministic,  # type: ignore[arg-type]
        benchmark=not given.deterministic if given.benchmark is None else given.benchmark,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        enable_autolog_hparams=False,
        use_distributed_sampler=False,
        inference_mode=False,  # FSDP cannot gather weights into inference tensors
        **arguments,
    )
    take_over(trainer)
    return trainer
