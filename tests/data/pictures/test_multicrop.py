import numpy as np
import pytest

from expkit.config.augment import MultiCropConfig
from expkit.data.pictures.multicrop import MultiCrop

PLAIN = {"global_size": 16, "local_size": 8, "local_views": 2, "flip": 0, "jitter": 0, "grey": 0}


def views(pixels, count=400, **settings):
    """The first, the second and one small view of `count` draws."""
    config = MultiCropConfig(**PLAIN | {"solarise": 0} | settings)
    batch = MultiCrop(config).collate([pixels] * count, np.random.default_rng)
    return batch["global_views"][:, 0], batch["global_views"][:, 1], batch["local_views"][:, 1]


def shares(views, test):
    return [np.mean([test(view.astype(int)) for view in kind]) for kind in views]


@pytest.mark.parametrize("local_views", [0, 10])
def test_a_picture_gives_two_large_views_and_the_small_ones(photo, local_views):
    view = MultiCrop(MultiCropConfig(local_views=local_views))
    batch = view.collate([photo()], np.random.default_rng)
    assert batch["global_views"].shape == (1, 2, 224, 224, 3)
    assert batch["local_views"].shape == (1, local_views, 96, 96, 3)
    assert len({view.tobytes() for kind in batch.values() for view in kind[0]}) == 2 + local_views


def test_each_kind_of_view_covers_its_own_area():
    rows, columns = np.indices((200, 200), np.uint8)
    places = np.stack([rows, columns, rows], axis=2)
    first, second, small = views(places, 50, global_size=64, local_size=64, blur_sigma=[0.1, 0.1])
    for kind, least, most in ((first, 0.4, 1), (second, 0.4, 1), (small, 0.05, 0.4)):
        area = np.ptp(kind[..., :2], axis=(1, 2)).astype(int).prod(axis=1) / 200**2
        assert least * 0.9 < area.min() < least + 0.1
        assert most - 0.25 < area.max() <= most


def test_each_kind_of_view_is_blurred_at_its_own_rate():
    noise = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    blurred = shares(views(noise, blur_sigma=[2, 2]), lambda view: np.diff(view, axis=0).std() < 12)
    assert blurred == pytest.approx([1, 0.1, 0.5], abs=0.07)


def test_only_the_second_view_is_solarised():
    white = np.full((16, 16, 3), 255, np.uint8)
    inverted = shares(views(white, solarise=0.2), lambda view: view.max() == 0)
    assert inverted == [0, pytest.approx(0.2, abs=0.06), 0]


@pytest.mark.parametrize(("key", "chance"), [("jitter", 0.8), ("grey", 0.2)])
def test_colours_change_at_their_rates(key, chance):
    orange = np.full((16, 16, 3), (200, 120, 40), np.uint8)
    changed = shares(views(orange, **{key: chance}), lambda view: (view != orange[0, 0]).any())
    assert changed == pytest.approx([chance] * 3, abs=0.07)


def test_half_of_the_views_are_mirrored():
    ramp = np.broadcast_to(np.arange(0, 256, 4, np.uint8)[:, None], (64, 64, 3))
    mirrored = shares(views(ramp, flip=0.5), lambda view: view[0, 0, 0] > view[0, -1, 0])
    assert mirrored == pytest.approx([0.5] * 3, abs=0.07)
