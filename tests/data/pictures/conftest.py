import io

import numpy as np
import pytest
from PIL import Image, ImageDraw


@pytest.fixture(scope="session")
def photo():
    """Makes a read-only picture with gradients, sharp edges and grain."""

    def make(height=120, width=160, seed=0):
        rng = np.random.default_rng(seed)
        corners = Image.fromarray(rng.integers(30, 220, (4, 5, 3), dtype=np.uint8))
        image = corners.resize((width, height), Image.Resampling.BICUBIC)
        for x, y in rng.random((6, 2)) * (width, height):
            fill = tuple(rng.integers(20, 235, 3).tolist())
            ImageDraw.Draw(image).ellipse((x, y, x + width / 5, y + height / 4), fill)
        grain = rng.integers(-6, 7, (height, width, 3))
        pixels = (np.asarray(image) + grain).clip(0, 255).astype(np.uint8)
        pixels.flags.writeable = False
        return pixels

    return make


@pytest.fixture(scope="session")
def encode():
    def save(picture, kind="PNG", **options):
        image = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
        image.save(file := io.BytesIO(), kind, **options)
        return file.getvalue()

    return save


@pytest.fixture(scope="session")
def gap():
    """The difference in levels between two pictures of the same size."""

    def between(ours, theirs):
        theirs = np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, np.uint8)
        return np.abs(ours.astype(int) - theirs)

    return between
