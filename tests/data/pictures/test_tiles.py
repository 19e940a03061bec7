from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

from expkit.config.augment import AugmentConfig
from expkit.data.pictures import geometry
from expkit.data.pictures.decode import Jpeg, decode
from expkit.data.pictures.tiles import Box, cut, read_header
from expkit.data.pictures.views import TrainView
from expkit.errors import BadSample

LAYOUTS = [("RGB", 0), ("RGB", 1), ("RGB", 2), ("L", 0), ("L", 2)]  # mode, and subsampling


@pytest.fixture
def jpeg(photo, encode):
    def make(height=150, width=203, mode="RGB", subsampling=2, tiled=True, turn=1, **options):
        image, exif = Image.fromarray(photo(height, width)).convert(mode), Image.Exif()
        exif[0x0112] = turn
        options |= {"subsampling": subsampling, "exif": exif}
        if tiled:
            interval = read_header(encode(image, "JPEG", **options)).best_interval
            options["restart_marker_blocks"] = interval
        return encode(image, "JPEG", **options)

    return make


def any_box(shape, rng):
    (top, bottom), (left, right) = (sorted(rng.choice(side + 1, 2, False)) for side in shape[:2])
    return Box(int(top), int(left), int(bottom), int(right))


@pytest.mark.parametrize("tiled", [True, False])
@pytest.mark.parametrize(("mode", "subsampling"), LAYOUTS)
def test_a_crop_has_the_very_pixels_of_the_whole_picture(jpeg, mode, subsampling, tiled):
    rng = np.random.default_rng(0)
    for turn in range(1, 9):
        height, width = rng.integers(130, 300, 2).tolist()
        data = jpeg(height, width, mode, subsampling, tiled, turn)
        for scale in (1, 2, 4, 8):
            least = min(height, width) // scale
            whole, lazy = decode(data, min_side=least), Jpeg.of(data, least, 0)
            assert (lazy.scale, lazy.shape) == (scale, whole.shape[:2])
            for box in [Box(0, 0, *lazy.shape), *(any_box(whole.shape, rng) for _ in range(8))]:
                np.testing.assert_array_equal(
                    lazy.crop(box), geometry.crop(whole, box), strict=True
                )


def test_only_the_tiles_under_the_crop_are_kept(jpeg):
    data = jpeg(320, 640)
    part, box = cut(data, read_header(data), Box(20, 70, 60, 130))
    assert box == Box(16, 64, 64, 160)
    assert len(part) < len(data) / 5


@pytest.mark.parametrize("options", [{"progressive": True}, {"restart_marker_blocks": 5}])
def test_a_jpeg_without_a_grid_is_decoded_whole(jpeg, options):
    data, view = (
        jpeg(tiled=False, **options),
        TrainView(32, AugmentConfig(interpolation="bilinear")),
    )
    assert Jpeg.of(data, 0, 0).crop(Box(10, 10, 90, 90)) is None
    direct, cached = (view.finish(it, np.random.default_rng(1)) for it in (data, view.decode(data)))
    np.testing.assert_array_equal(direct.pixels, cached.pixels)


@pytest.mark.parametrize("tiled", [True, False])
def test_a_cut_file_is_refused_even_where_the_crop_is_whole(jpeg, tiled):
    data = jpeg(tiled=tiled)
    assert Jpeg.of(data[:-500], 0, 0).crop(Box(0, 0, 30, 30)) is None


def test_a_lost_marker_moves_no_tile(jpeg):
    data = jpeg()
    damaged = data.replace(b"\xff\xd3", b"\x00\x00", 1)
    assert Jpeg.of(damaged, 0, 0).crop(Box(100, 100, 140, 140)) is None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tiled", [True, False])
def test_a_damaged_jpeg_gives_no_crop_or_that_of_its_whole_reading(jpeg, tiled):
    data, rng, compared = jpeg(64, 96, tiled=tiled), np.random.default_rng(0), 0
    for _ in range(600):
        damaged = bytearray(data)
        damaged[rng.integers(len(data))] = rng.integers(256)
        with suppress(BadSample):
            lazy = Jpeg.of(bytes(damaged), 0, 0)
            if lazy and (crop := lazy.crop(box := any_box(lazy.shape, rng))) is not None:
                np.testing.assert_array_equal(crop, geometry.crop(decode(bytes(damaged)), box))
                compared += 1
    assert compared > 100
