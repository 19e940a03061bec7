"""One step of a plain PyTorch loop."""

import torch

from expkit.resources import cpu_has_bf16


def stepper(loss, optimizer, bf16_on=None, clip=None):
    """`bf16_on` names a device, which gets autocast if its bf16 is native."""
    on_gpu = bf16_on == "cuda"
    native = torch.cuda.is_bf16_supported(including_emulation=False) if on_gpu else cpu_has_bf16()
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]

    def step(*batch):
        with torch.autocast(bf16_on or "cpu", torch.bfloat16, enabled=bool(bf16_on) and native):
            value = loss(*batch)
        value.backward()
        if clip:
            torch.nn.utils.clip_grad_norm_(weights, clip, foreach=True)
        optimizer.step()
        optimizer.zero_grad()

    return step
