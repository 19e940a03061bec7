"""Each of DINO's operations, beside the one from Pillow or torchvision that it stands for."""

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps
from torchvision.transforms import functional

from expkit.data.pictures import colour


@pytest.fixture
def pixels(photo):
    return photo()


@pytest.mark.parametrize("factor", [0, 0.6, 0.97, 1, 1.4, 1.99])
@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation", "sharpness"])
def test_enhancements_match_torchvision(pixels, gap, name, factor):
    theirs = getattr(functional, f"adjust_{name}")(Image.fromarray(pixels), factor)
    assert gap(getattr(colour, name)(pixels, factor), theirs).max() <= 2


@pytest.mark.parametrize("turns", [-0.5, -0.1, -0.02, 0, 0.05, 0.1])
def test_hue_matches_torchvision(pixels, gap, turns):
    levels = gap(colour.hue(pixels, turns), functional.adjust_hue(Image.fromarray(pixels), turns))
    assert levels.mean() < 1
    assert levels.max() <= 12  # two of the 256 steps of hue, which both round to


def test_grey_matches_torchvision(pixels, gap):
    theirs = functional.rgb_to_grayscale(Image.fromarray(pixels), 3)
    assert gap(colour.grey(pixels), theirs).max() <= 1


@pytest.mark.parametrize("sigma", [0.1, 0.3, 0.5, 1, 1.4, 1.5, 2])
def test_blur_matches_pillow(pixels, gap, sigma):
    theirs = Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(sigma))
    levels = gap(colour.blur(pixels, sigma), theirs)
    assert levels.mean() < 1  # Pillow rounds after each of its six passes
    assert levels[6:-6, 6:-6].max() <= 3


def test_solarise_matches_pillow(pixels, gap):
    assert not gap(colour.solarise(pixels), ImageOps.solarize(Image.fromarray(pixels))).any()


def test_a_flat_picture_has_no_range_to_stretch():
    flat = np.full((30, 30, 3), 77, np.uint8)
    assert (colour.autocontrast(flat) == 77).all()
    assert (colour.equalise(flat) == 77).all()
