import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from torchvision.transforms import RandomResizedCrop

from expkit.data.pictures import geometry

sides = st.integers(1, 200)


@pytest.mark.parametrize("padded", [True, False])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@settings(max_examples=40, derandomize=True, deadline=None)
@given(source=st.tuples(sides, sides), height=sides, width=sides)
def test_resizing_matches_pillow(photo, gap, padded, interpolation, source, height, width):
    crop = photo(source[0] + 2, source[1] + 2)[1:-1, 1:-1]
    theirs = Image.fromarray(crop).resize((width, height), Image.Resampling[interpolation.upper()])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(geometry, "_PADDED", padded)  # the other processors' path
        assert gap(geometry.resize(crop, height, width, interpolation), theirs).max() <= 2


def test_flip_matches_pillow(photo, gap):
    assert not gap(geometry.flip(photo()), ImageOps.mirror(Image.fromarray(photo()))).any()


@pytest.mark.parametrize("shape", [(75, 100), (100, 30), (4, 400)])
@pytest.mark.parametrize("area", [(0.08, 1), (0.05, 0.4)])
def test_crops_are_spread_as_torchvisions(shape, area):
    places, ratio = np.stack(np.indices(shape), axis=2), (3 / 4, 4 / 3)
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    boxes = [geometry.random_box(places.shape, area, ratio, rng) for _ in range(2000)]
    crops = [geometry.crop(places, box) for box in boxes]
    ours = np.array([(*crop[0, 0], *crop.shape[:2]) for crop in crops])
    theirs = np.array(
        [RandomResizedCrop.get_params(torch.empty(shape), area, ratio) for _ in crops]
    )
    quartiles = [np.quantile(boxes, [0.25, 0.5, 0.75], axis=0) for boxes in (ours, theirs)]
    np.testing.assert_allclose(*quartiles, atol=3)


def test_erasing_fills_one_rectangle_of_a_copy():
    black = np.zeros((100, 100, 3), np.uint8)
    for seed in range(30):
        changed = geometry.erase(black, np.random.default_rng(seed)).any(axis=2)
        assert changed.sum() == changed.any(axis=0).sum() * changed.any(axis=1).sum()
        assert 0.015 < changed.mean() < 0.35
    assert not black.any()


def test_resizing_stays_on_torchs_channels_last_path(photo, monkeypatch):
    monkeypatch.setattr(geometry, "_PADDED", False)  # so that torch's own result comes back
    assert geometry.resize(photo(), 50, 60, "bilinear").flags.c_contiguous
