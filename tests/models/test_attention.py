import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as attend

from expkit.models.attention import quick_attention


def drawn(queries=24, keys=24, key_heads=4, seed=0):
    generator = torch.Generator().manual_seed(seed)
    shapes = (2, 4, queries, 16), (2, key_heads, keys, 16), (2, key_heads, keys, 16)
    # Scores of about 30, which bfloat16 could not tell apart well enough.
    return [(4 * torch.randn(it, generator=generator)).bfloat16().float() for it in shapes]


def results(inputs, lowered=True, **options):
    """The output, each input's gradient, and the name of the last operation."""
    inputs = [it.clone().requires_grad_() for it in inputs]
    torch.manual_seed(0)
    with torch.autocast("cpu", torch.bfloat16, enabled=lowered):
        output = attend(*inputs, **options)
    gradients = torch.autograd.grad(output, inputs, torch.randn(output.shape).bfloat16())
    return [output, *gradients], output.grad_fn.name()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({}, {}),
        ({}, {"is_causal": True}),
        ({"queries": 5}, {"is_causal": True, "scale": 0.2}),
        ({"keys": 7}, {"is_causal": True}),
        ({"key_heads": 2}, {"enable_gqa": True}),
    ],
)
def test_outputs_and_gradients_are_within_rounding_of_float32(shape, options, seed):
    inputs = drawn(**shape, seed=seed)
    exact, _ = results(inputs, lowered=False, **options)
    with quick_attention():
        ours, operation = results(inputs, **options)
    assert operation != results(inputs, **options)[1]
    assert ours[0].dtype == torch.bfloat16
    errors = [((a - b).norm() / b.norm()).item() for a, b in zip(ours, exact, strict=True)]
    assert errors[0] < 0.004 and max(errors) < 0.01


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({"keys": 65}, {}),
        ({}, {"dropout_p": 0.5}),
        ({}, {"attn_mask": torch.arange(24)[:, None].expand(24, 24) > 3}),
        ({}, {"lowered": False}),
    ],
)
def test_long_texts_masks_dropout_and_float32_are_left_to_torch(shape, options):
    usual, _ = results(drawn(**shape), **options)
    with quick_attention():
        ours, _ = results(drawn(**shape), **options)
    assert all(map(torch.equal, ours, usual))


def test_a_kernel_that_the_caller_chose_is_used():
    with sdpa_kernel(SDPBackend.MATH):
        usual, _ = results(drawn())
        with quick_attention():
            assert all(map(torch.equal, results(drawn())[0], usual))


def test_compiled_code_and_function_transforms_still_work():
    def loss(q):
        with torch.autocast("cpu", torch.bfloat16):
            return attend(q, k, v).float().sum()

    q, k, v = drawn()
    usual = torch.func.grad(loss)(q)
    with quick_attention():
        assert torch.equal(torch.func.grad(loss)(q), usual)
        torch.compile(loss, backend="aot_eager")(q.requires_grad_()).backward()
    assert torch.equal(q.grad, usual)
