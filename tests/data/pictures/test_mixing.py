import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from expkit.config.augment import AugmentConfig
from expkit.data.pictures.mixing import mix

MIXUP, CUTMIX = AugmentConfig(mixup=0.4), AugmentConfig(cutmix=1)
BOTH = AugmentConfig(mixup=0.4, cutmix=1)


def black_and_white(count):
    """Black pictures in the even slots and white ones in the odd, each labelled with its slot."""
    labels = torch.arange(count)
    images = (labels % 2).float()[:, None, None, None].expand(count, 3, 12, 20)
    return images.contiguous(memory_format=torch.channels_last), labels, torch.ones(count)


@pytest.mark.parametrize("augment", [MIXUP, CUTMIX, BOTH])
def test_the_share_is_what_an_image_keeps_of_itself(augment):
    images, labels, weights = black_and_white(200)
    mixed, others, share = mix(images, labels, weights, 0, 0, 0, augment)
    assert torch.equal(others, labels ^ 1)
    torch.testing.assert_close(share, 1 - (mixed - images).abs().mean(dim=(1, 2, 3)))
    assert share.std() > 0.1
    assert mixed.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize(("augment", "cut"), [(MIXUP, 0), (CUTMIX, 1), (BOTH, 0.5)])
def test_pairs_are_blended_or_cut_as_configured(augment, cut):
    mixed, _, _ = mix(*black_and_white(1000), 0, 0, 0, augment)
    pure = ((mixed == 0) | (mixed == 1)).flatten(1).all(dim=1)
    assert pure.float().mean().item() == pytest.approx(cut, abs=0.06)


def test_mixup_draws_from_its_beta_distribution():
    _, _, share = mix(*black_and_white(4000), 0, 0, 0, MIXUP)
    assert share.mean().item() == pytest.approx(0.5, abs=0.03)
    assert share.var().item() == pytest.approx(1 / (4 * (2 * 0.4 + 1)), abs=0.01)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 5), min_size=1, max_size=5), st.integers(0), st.integers(0, 10**7))
def test_the_result_is_the_same_however_the_batch_is_split(pairs, seed, step):
    count, generator = 2 * sum(pairs), torch.Generator().manual_seed(step)
    batch = (
        torch.randn(count, 3, 7, 9, generator=generator),
        torch.arange(count),
        (torch.rand(count, generator=generator) > 0.2).float(),
    )
    parts, first = [], 0
    for size in pairs:
        parts.append(mix(*(t[first : first + 2 * size] for t in batch), first, seed, step, BOTH))
        first += 2 * size
    for whole, *pieces in zip(mix(*batch, 0, seed, step, BOTH), *parts, strict=True):
        assert torch.equal(torch.cat(pieces), whole)


def test_each_seed_and_step_mixes_differently():
    batch = black_and_white(2)
    shares = {mix(*batch, 0, seed, step, MIXUP)[2][0].item() for seed in (0, 1) for step in (0, 1)}
    assert len(shares) == 4


def test_a_pair_with_a_masked_member_is_left_alone():
    images, labels, _ = black_and_white(6)
    mixed, others, share = mix(images, labels, torch.tensor([1.0, 0, 0, 1, 1, 1]), 0, 0, 0, MIXUP)
    assert torch.equal(mixed[:4], images[:4])
    assert others.tolist() == [0, 1, 2, 3, 5, 4]
    assert (share == 1).tolist() == [True] * 4 + [False] * 2


def test_by_default_nothing_is_mixed_even_in_an_odd_batch():
    images, labels, weights = black_and_white(3)
    mixed, others, share = mix(images, labels, weights, 3, 0, 0, AugmentConfig())
    assert mixed is images
    assert (others.tolist(), share.tolist()) == ([0, 1, 2], [1, 1, 1])


def test_half_a_pair_is_refused():
    with pytest.raises(ValueError, match="whole pairs"):
        mix(*black_and_white(2), 1, 0, 0, MIXUP)


def test_no_value_is_read_back_from_the_device():
    images, labels, weights = (t.to("meta") for t in black_and_white(4))  # these hold no values
    mixed, _, share = mix(images.bfloat16(), labels, weights, 0, 0, 0, BOTH)
    assert (mixed.dtype, share.dtype) == (torch.bfloat16, torch.float32)
