import multiprocessing
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms import CenterCrop, InterpolationMode, Resize

from expkit.config.augment import AugmentConfig, MultiCropConfig
from expkit.data.decoded_cache import DecodedCache
from expkit.data.pictures.multicrop import MultiCrop
from expkit.data.pictures.views import EvalView, TrainView

WHOLE = {"crop_area": [1, 1], "crop_ratio": [1, 1], "flip": 0}
VIEWS = {
    "train": TrainView(32, AugmentConfig(interpolation="bilinear")),
    "randaugment": TrainView(32, AugmentConfig(policy="randaugment", erase=0.5)),
    "trivialaugment": TrainView(32, AugmentConfig(**WHOLE, policy="trivialaugment", erase=1)),
    "whole": TrainView(32, AugmentConfig(**WHOLE)),
    "eval": EvalView(32, 0.875, "bicubic"),
    "dino": MultiCrop(MultiCropConfig(global_size=32, local_size=16, local_views=3)),
}
every_view = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)


@pytest.fixture(scope="module")
def files(photo, encode):
    shapes = [(32, 32), (90, 120), (300, 260), (20, 10), (64, 64), (150, 40)]
    return [encode(photo(*shape, seed=i), "JPEG") for i, shape in enumerate(shapes)]


def batch_of(view, files):
    return view.collate([view.decode(data) for data in files], np.random.default_rng)


def no_randomness(i):
    raise AssertionError("nothing here is random")


@every_view
def test_a_sample_does_not_depend_on_its_batch(view, files):
    together = batch_of(view, files)
    for slot, data in enumerate(files):
        alone = view.collate([None, view.decode(data)], lambda i, n=slot: np.random.default_rng(n))
        for name, array in alone.items():
            assert not array[0].any()
            np.testing.assert_array_equal(array[1], together[name][slot])


@every_view
@pytest.mark.filterwarnings("error")
def test_cached_items_give_the_same_batch(view, files):
    cache = DecodedCache(None, len(files), 1 << 20)
    for i, data in enumerate(files):
        cache.put(i, view.decode(data))
    cached = view.collate([cache.get(i) for i in range(len(files))], np.random.default_rng)
    np.testing.assert_equal(cached, batch_of(view, files))


@every_view
def test_a_forked_worker_gives_the_same_batch_as_many_threads(view, files):
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        here = batch_of(view, files)
    finally:
        torch.set_num_threads(threads)
    with multiprocessing.get_context("fork").Pool(1, torch.set_num_threads, [1]) as pool:
        np.testing.assert_equal(pool.apply_async(batch_of, (view, files)).get(60), here)


@every_view
def test_global_generators_are_left_alone(view, files):
    before = torch.get_rng_state(), pickle.dumps(np.random.get_state())
    batch_of(view, files)
    assert torch.equal(torch.get_rng_state(), before[0])
    assert pickle.dumps(np.random.get_state()) == before[1]


@every_view
@settings(max_examples=25, derandomize=True, deadline=None)
@given(short=st.integers(1, 40), long=st.integers(1, 5000), tall=st.booleans(), seed=st.integers(0))
def test_any_shape_of_picture_gives_a_channels_last_batch(view, encode, short, long, tall, seed):
    pixels = np.full((long, short, 3) if tall else (short, long, 3), 200, np.uint8)
    batch = view.collate(
        [view.decode(encode(pixels, "BMP"))], lambda i: np.random.default_rng(seed)
    )
    for name, array in batch.items():
        side = 16 if name == "local_views" else 32
        assert (array.shape[-3:], array.dtype) == ((side, side, 3), np.uint8)
        assert array.flags.c_contiguous


def test_without_augmentation_a_picture_of_the_right_size_is_untouched(photo, encode):
    view, pixels = TrainView(28, AugmentConfig(**WHOLE)), photo(28, 28)
    batch = view.collate([view.decode(encode(pixels))], no_randomness)
    np.testing.assert_array_equal(batch["images"], [pixels])


def test_without_random_crops_an_oblong_picture_gives_its_central_square(photo, encode):
    pixels = photo(32, 50)
    np.testing.assert_array_equal(VIEWS["whole"].decode(encode(pixels)), pixels[:, 9:41])


@pytest.mark.parametrize("key", ["flip", "erase"])
def test_chances_are_followed(photo, key):
    view, pixels = TrainView(16, AugmentConfig(**WHOLE | {key: 0.25})), photo(16, 16)
    images = view.collate([pixels] * 600, np.random.default_rng)["images"]
    assert (images != pixels).any(axis=(1, 2, 3)).mean() == pytest.approx(0.25, abs=0.05)


def test_a_large_photograph_is_reduced_only_while_its_smallest_crop_stays_sharp(photo, encode):
    data = encode(photo(480, 640), "JPEG")
    assert TrainView(32, AugmentConfig(crop_area=[0.08, 1])).decode(data).shape == (120, 160, 3)
    assert TrainView(32, AugmentConfig(crop_area=[0.01, 1])).decode(data).shape == (480, 640, 3)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("shape", [(375, 500), (500, 333), (100, 131), (224, 224)])
@pytest.mark.parametrize(("share", "short_side"), [(0.875, 256), (224 / 232, 232), (0.95, 235)])
def test_evaluation_matches_torchvision(
    photo, encode, gap, interpolation, shape, share, short_side
):
    view, pixels = EvalView(224, share, interpolation), photo(*shape)
    resized = Resize(short_side, InterpolationMode(interpolation))(Image.fromarray(pixels))
    (ours,) = view.collate([view.decode(encode(pixels, "BMP"))], no_randomness)["images"]
    assert gap(ours, CenterCrop(224)(resized)).max() <= 2


def test_evaluation_of_a_reduced_photograph_stays_near_torchvision(photo, encode, gap):
    pixels = photo(600, 800)
    ours = EvalView(56, 0.875, "bilinear").decode(encode(pixels, "JPEG", quality=95))
    assert gap(ours, CenterCrop(56)(Resize(64)(Image.fromarray(pixels)))).mean() < 1
