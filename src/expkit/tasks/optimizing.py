"""Optimizers, and the learning rate as a function of the step."""

import math

import torch
from torch import nn

from expkit import targets
from expkit.config.optimization import OptimizerConfig, ScheduleConfig
from expkit.models.parts import local_part
from expkit.runs.timeline import Timeline
from expkit.tasks import ranks


def build_optimizer(
    optimizer: OptimizerConfig, module: nn.Module, may_fuse: bool
) -> torch.optim.Optimizer:
    trained = [weight for weight in module.parameters() if weight.requires_grad]
    decayed = [weight for weight in trained if optimizer.decay_all or weight.ndim > 1]
    spared = [weight for weight in trained if not optimizer.decay_all and weight.ndim <= 1]
    groups = [
        {"params": weights, "weight_decay": decay}
        for weights, decay in ((decayed, optimizer.weight_decay), (spared, 0.0))
        if weights
    ]
    named = {"lr": optimizer.lr, "momentum": optimizer.momentum, "betas": optimizer.betas}
    args = {name: value for name, value in named.items() if value is not None} | optimizer.args
    # Of the fused kernels, only Adam's know sharded tensors.
    plain = all(type(weight) is nn.Parameter for weight in trained)
    fusable = plain or optimizer._target_ in ("torch.optim.Adam", "torch.optim.AdamW")
    speed = {"fused": True} if may_fuse and fusable and "foreach" not in args else {}
    return targets.call(optimizer._target_, "optimizer", groups, args=args, **speed)


def clip_each(optimizer: torch.optim.Optimizer, most: float) -> None:
    """Clips each tensor's gradient by its own norm."""
    weights = (weight for group in optimizer.param_groups for weight in group["params"])
    whole = [weight.grad for weight in weights if weight.grad is not None]
    parts = list(map(local_part, whole))
    norms = torch.stack(torch._foreach_norm(parts))
    if parts[0] is not whole[0]:  # sharded
        norms = ranks.added_up(norms.square()).sqrt()
    torch._foreach_mul_(parts, (most / (norms + 1e-6)).clamp(max=1).unbind())


def learning_rate(schedule: ScheduleConfig, peak: float, step: int, timeline: Timeline) -> float:
    warmup = schedule.warmup_steps or round(
        (schedule.warmup_epochs or 0) * timeline.steps_per_epoch
    )
    if step < warmup:
        return peak * (step + 1) / warmup
    if schedule.name == "constant":
        return peak
    if schedule.name == "step":
        return peak * schedule.gamma ** (step // (schedule.step_epochs * timeline.steps_per_epoch))
    elapsed = (step - warmup) / (timeline.total_steps - warmup)
    if schedule.name == "linear":
        return peak + (schedule.min_lr - peak) * elapsed
    return cosine(peak, schedule.min_lr, elapsed)


def cosine(start: float, end: float, elapsed: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * elapsed)) / 2
