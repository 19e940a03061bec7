"""The global generators, which models and users' code draw from."""

import random

import numpy as np
import torch


def reseed(seed: int, device: torch.device | None = None) -> None:
    # torch.manual_seed would also queue a call, with a stack trace, for each absent device type.
    torch.default_generator.manual_seed(seed)
    if device and device.type == "cuda":
        torch.cuda.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed >> 32)


def reseed_from(rng: np.random.Generator) -> None:
    reseed(int(rng.integers(2**63)))
