import pytest

from expkit.config.augment import AugmentConfig, MultiCropConfig
from expkit.errors import InputError


def test_the_defaults_and_a_fixed_crop_pass():
    AugmentConfig().check()
    AugmentConfig(crop_area=[1, 1], crop_ratio=[1, 1]).check()
    MultiCropConfig().check()


@pytest.mark.parametrize("pair", [[], [0.5], [0.1, 0.2, 0.3], [0, 1], [0.9, 0.1], [8, 1000]])
@pytest.mark.parametrize(
    ("config", "key"),
    [
        (AugmentConfig, "crop_area"),
        (AugmentConfig, "crop_ratio"),
        (MultiCropConfig, "global_area"),
        (MultiCropConfig, "local_area"),
        (MultiCropConfig, "blur_sigma"),
    ],
)
def test_a_wrong_range_is_named_with_an_example(config, key, pair):
    with pytest.raises(InputError, match=rf"\.{key}=.* such as '.*{key}=\["):
        config(**{key: pair}).check()
