import numpy as np
import pytest
from PIL import Image
from torchvision.transforms import InterpolationMode, RandAugment, TrivialAugmentWide, autoaugment

from expkit.config.augment import AugmentConfig
from expkit.data.pictures import policies


def torchvisions_results(pixels, space, magnitudes):
    """Everything that one of torchvision's operations can make of the picture, by name."""
    for name, (amounts, signed) in space.items():
        for magnitude in magnitudes if amounts.ndim else [None]:
            for sign in (1, -1) if signed else (1,):
                # Rounded, because in float32 half of 32 pixels comes to just under 16.
                amount = 0 if magnitude is None else sign * round(amounts[magnitude].item(), 4)
                image = Image.fromarray(pixels)
                yield (
                    name,
                    autoaugment._apply_op(image, name, amount, InterpolationMode.BILINEAR, None),
                )


def names_matched(outputs, results):
    names, images = zip(*results, strict=True)
    images = np.stack([np.asarray(image) for image in images]).astype(np.int16)
    matched = set()
    for output in outputs:
        levels = np.abs(images - output).reshape(len(images), -1)
        nearest = levels.mean(axis=1).argmin()
        # Only the rim of a warped picture may differ: Pillow cuts it and OpenCV blends it.
        assert (levels[nearest] > 2).mean() < 0.08, names[nearest]
        matched.add(names[nearest])
    return matched


@pytest.mark.parametrize("magnitude", [9, 30])
def test_randaugment_makes_each_of_torchvisions_changes_and_no_other(photo, magnitude):
    pixels = photo(64, 64)
    augment = AugmentConfig(randaugment_ops=1, randaugment_magnitude=magnitude)
    outputs = [policies.randaugment(pixels, augment, np.random.default_rng(i)) for i in range(150)]
    space = RandAugment()._augmentation_space(31, (64, 64))
    assert names_matched(outputs, torchvisions_results(pixels, space, [magnitude])) == set(space)


def test_trivialaugment_makes_each_of_torchvisions_changes_and_no_other(photo):
    pixels, augment = photo(48, 48), AugmentConfig()
    outputs = [
        policies.trivialaugment(pixels, augment, np.random.default_rng(i)) for i in range(99)
    ]
    space = TrivialAugmentWide()._augmentation_space(31)
    assert names_matched(outputs, torchvisions_results(pixels, space, range(31))) == set(space)


def test_randaugment_chains_its_operations(photo):
    once, rng = AugmentConfig(randaugment_ops=1), np.random.default_rng(3)
    twice = policies.randaugment(policies.randaugment(photo(), once, rng), once, rng)
    chained = policies.randaugment(photo(), AugmentConfig(), np.random.default_rng(3))
    np.testing.assert_array_equal(chained, twice)
