"""`data.decode=device`: workers only choose the crops, and the device decodes and resizes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from expkit.data.batches import Generators
from expkit.data.pictures.decode import Jpeg
from expkit.data.pictures.orientation import UPRIGHT
from expkit.data.pictures.tiles import Box
from expkit.data.pictures.views import TrainView
from expkit.errors import ExpkitError


class _Coded(NamedTuple):
    data: bytes | memoryview
    box: Box
    flipped: bool


class DeviceView(TrainView):
    """The crops and flips are TrainView's. Workers still decode all but plain, whole JPEGs."""

    def finish(self, sample: np.ndarray | bytes | memoryview, rng: np.random.Generator) -> Any:
        jpeg = None if isinstance(sample, np.ndarray) else Jpeg.of(sample, **self._enough)
        plain = jpeg and jpeg.header.one_scan and (jpeg.scale, jpeg.turn) == (1, UPRIGHT)
        if not (jpeg and plain and jpeg.data[-2:] == b"\xff\xd9"):
            return super().finish(sample, rng)
        return _Coded(jpeg.data, self._box(jpeg.shape, rng), rng.random() < self.augment.flip)

    def collate(self, items: Sequence[Any], rng: Generators) -> dict[str, np.ndarray]:
        coded = {slot: item for slot, item in enumerate(items) if isinstance(item, _Coded)}
        plans = [(slot, len(it.data), *it.box, it.flipped) for slot, it in coded.items()]
        ready = super().collate([item for item in items if not isinstance(item, _Coded)], rng)
        return ready | {
            "jpegs": np.frombuffer(bytearray().join(it.data for it in coded.values()), np.uint8),
            "plans": np.array(plans, np.int64).reshape(-1, 7),
        }

    def on_device(self, tensors: dict[str, Any], device: torch.device) -> dict[str, Any]:
        """Fills in `images`, and leaves out what was needed for that."""
        from torchvision.io import ImageReadMode, decode_jpeg  # due to move to TorchCodec

        tensors = dict(tensors)
        jpegs, plans = tensors.pop("jpegs"), tensors.pop("plans").tolist()
        if not plans:
            return tensors
        images = list(tensors["images"].to(device, non_blocking=True))
        files = list(jpegs.split([size for _, size, *_ in plans]))
        try:
            pictures = decode_jpeg(files, ImageReadMode.RGB, device)
        except RuntimeError as error:
            raise ExpkitError(
                f"The device could not decode a picture ({error}); data.decode=workers names it."
            ) from None
        for picture, (slot, _, top, left, bottom, right, flip) in zip(pictures, plans, strict=True):
            resized = torch.nn.functional.interpolate(
                picture[None, :, top:bottom, left:right].float(),
                (self.size, self.size),
                mode=self.augment.interpolation,
                antialias=True,
            )[0].permute(1, 2, 0)
            images.insert(slot, resized.flip(1) if flip else resized)
        return tensors | {"images": torch.stack(images).round_().clamp_(0, 255).byte()}
