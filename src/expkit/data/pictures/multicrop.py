"""DINO's views: two large and several small ones, from one decode of each picture."""

from dataclasses import dataclass

import numpy as np

from expkit.config.augment import MultiCropConfig
from expkit.data.batches import Generators
from expkit.data.pictures import colour, geometry
from expkit.data.pictures.decode import decode
from expkit.data.pictures.views import Items

_RATIO = (3 / 4, 4 / 3)
_BLUR_FIRST, _BLUR_SECOND, _BLUR_LOCAL = 1.0, 0.1, 0.5
_JITTER = (
    (colour.brightness, 0.6, 1.4),
    (colour.contrast, 0.6, 1.4),
    (colour.saturation, 0.8, 1.2),
    (colour.hue, -0.1, 0.1),
)


@dataclass
class MultiCrop:
    config: MultiCropConfig

    def decode(self, data: bytes | memoryview) -> np.ndarray:
        config = self.config
        large, small = int(config.global_size), int(config.local_size)
        enough = large**2 / config.global_area[0]
        if config.local_views:
            enough = max(enough, small**2 / config.local_area[0])
        return decode(data, min_side=large, min_pixels=int(enough))

    def collate(self, items: Items, rng: Generators) -> dict[str, np.ndarray]:
        config = self.config
        large, small = int(config.global_size), int(config.local_size)
        global_views = np.empty((len(items), 2, large, large, 3), np.uint8)
        local_views = np.empty((len(items), config.local_views, small, small, 3), np.uint8)
        for i, pixels in enumerate(items):
            if pixels is None:
                global_views[i] = local_views[i] = 0
                continue
            draws = rng(i)
            global_views[i, 0] = self._view(pixels, large, config.global_area, _BLUR_FIRST, draws)
            second = self._view(pixels, large, config.global_area, _BLUR_SECOND, draws)
            solarised = draws.random() < config.solarise
            global_views[i, 1] = colour.solarise(second) if solarised else second
            for view in local_views[i]:
                view[:] = self._view(pixels, small, config.local_area, _BLUR_LOCAL, draws)
        return {"global_views": global_views, "local_views": local_views}

    def _view(
        self,
        pixels: np.ndarray,
        size: int,
        area: list[float],
        blur: float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        config = self.config
        crop = geometry.crop(pixels, geometry.random_box(pixels.shape, area, _RATIO, rng))
        view = geometry.resize(crop, size, size, "bicubic")
        if rng.random() < config.flip:
            view = geometry.flip(view)
        if rng.random() < config.jitter:
            for which in rng.permutation(len(_JITTER)):
                change, least, most = _JITTER[which]
                view = change(view, rng.uniform(least, most))
        if rng.random() < config.grey:
            view = colour.grey(view)
        if rng.random() < blur:
            view = colour.blur(view, rng.uniform(config.blur_sigma[0], config.blur_sigma[1]))
        return view
