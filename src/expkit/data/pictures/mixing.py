"""Mixup and CutMix on the device, between neighbouring slots of the global batch."""

import numpy as np
import torch

from expkit.config.augment import AugmentConfig

_STREAM = int.from_bytes(b"mix")  # keeps these draws apart from others of the same seed and step


def mix(
    images: torch.Tensor,
    labels: torch.Tensor,
    weights: torch.Tensor,
    first_slot: int,
    seed: int,
    step: int,
    augment: AugmentConfig,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The mixed (N, C, H, W) images, each partner's label, and the share of each image's own.

    A sample's loss is `share * loss(labels) + (1 - share) * loss(other_labels)`.
    """
    count, _, height, width = images.shape
    device = images.device
    if not (augment.mixup or augment.cutmix):
        return images, labels, torch.ones(count, device=device)
    if count % 2 or first_slot % 2:
        raise ValueError(f"mixing needs whole pairs, not {count} slots from slot {first_slot}")
    pairs = _draw((first_slot + count) // 2, height, width, seed, step, augment)
    plan = torch.from_numpy(pairs[first_slot // 2 :].repeat(2, axis=0))
    if device.type == "cuda":
        plan = plan.pin_memory()  # a copy from pageable memory may wait for the device
    partners = torch.arange(count, device=device) ^ 1
    both_count = (weights != 0) & (weights[partners] != 0)
    plan = plan.to(device, non_blocking=True) * both_count[:, None]
    blend, top, bottom, left, right = plan.T[..., None, None, None]

    rows = torch.arange(height, device=device)[:, None]
    columns = torch.arange(width, device=device)
    pasted = ((top <= rows) & (rows < bottom)) & ((left <= columns) & (columns < right))
    mixed = torch.lerp(images, images[partners], torch.where(pasted, 1, blend).to(images.dtype))
    share = 1 - blend - (bottom - top) * (right - left) / (height * width)
    return mixed, torch.where(both_count, labels[partners], labels), share.flatten()


def _draw(
    pairs: int, height: int, width: int, seed: int, step: int, augment: AugmentConfig
) -> np.ndarray:
    """For each of the first pairs: the partner's part in a blend, and the pasted box's edges.

    Each generator is read in the pairs' order, so that no row depends on how many follow it.
    """
    uniform, beta = np.random.default_rng([_STREAM, seed, step]).spawn(2)
    coin, down, across = uniform.random((pairs, 3)).T
    cut = coin < (0.5 if augment.mixup and augment.cutmix else bool(augment.cutmix))
    alpha = np.where(cut, augment.cutmix, augment.mixup)
    foreign = beta.beta(alpha, alpha)
    reach = np.sqrt(foreign) / 2 * cut
    edges = [
        np.rint((centre + way * reach).clip(0, 1) * side)
        for centre, side in ((down, height), (across, width))
        for way in (-1, 1)
    ]
    return np.stack([foreign * ~cut, *edges], axis=1).astype(np.float32)
