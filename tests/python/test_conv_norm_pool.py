import pytest
import torch

import polytap
from support import assert_close, check, random, reference


def parameters(rank, channels=8, size=11, **placement):
    tensors = [(3, 4, *[size] * rank), (channels, 4, *[3] * rank), (channels,)]
    options = {
        name: random(channels, **placement) for name in ("norm_weight", "norm_bias", "scale")
    }
    return [random(*sizes, **placement) for sizes in tensors], options


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_whole_chain_with_signed_gains(rank, device):
    tensors, options = parameters(rank, device=device)
    assert (options["scale"] * options["norm_weight"]).min() < 0 < options["scale"].max()
    check("conv_norm_pool", *tensors, **options, num_groups=2, pool=2, clamp=(-0.25, 1.0))


def test_bfloat16_with_float32_operands(device):
    tensors, options = parameters(2, device=device)
    tensors = [tensor.bfloat16() for tensor in tensors]
    check("conv_norm_pool", *tensors, **options, num_groups=4, pool=(2, 3), clamp=(0, 1))


@pytest.mark.parametrize(
    "change",
    [
        {"norm_weight": None},
        {"norm_bias": None},
        {"scale": None},
        {"scale": -1.5},
        {"scale": torch.tensor(-0.5)},
        {"scale": random(8, 1, 1)},
        {"scale": random(3, 8, 9, 9)},
        {"pool": None},
        {"pool": (4, 1)},
        {"pool": [9, 9]},
        {"clamp": None},
        {"clamp": (None, 0.1)},
        {"clamp": (0.1, None)},
        {"clamp": (1, -1)},
        {"eps": 0.5},
        {"num_groups": 1},
        {"num_groups": 8},
        {"stride": 2, "padding": (1, 2), "dilation": 2},
        {"padding": "same"},
    ],
    ids=lambda change: ",".join(change),
)
def test_each_option(change):
    tensors, options = parameters(2)
    options |= {"num_groups": 4, "pool": 2, "clamp": (-0.25, 1.0)} | change
    check("conv_norm_pool", *tensors, **options)


def test_grouped_convolution_and_norm_alone(device):
    x, weight = random(2, 6, 40, device=device), random(12, 2, 3, device=device)
    check("conv_norm_pool", x, weight, num_groups=2, groups=3)


def test_vector_scale_is_per_channel_even_if_it_fits_the_row():
    tensors, options = parameters(2, channels=8, size=10)
    assert check("conv_norm_pool", *tensors, **options, num_groups=2).shape == (3, 8, 8, 8)


def test_unbatched_input_is_one_sample():
    (x, *rest), options = parameters(2)
    options |= {"num_groups": 2, "pool": 2}
    expected = reference("conv_norm_pool", x[:1], *rest, **options)[0]
    assert_close(polytap.conv_norm_pool(x[0], *rest, **options), expected)


def test_nan_reaches_its_sample_only(device):
    (x, *rest), options = parameters(2, device=device)
    x[1, 0, -1, -1] = torch.nan  # only a pixel that the pool drops sees it
    y = polytap.conv_norm_pool(x, *rest, **options, num_groups=2, pool=2, clamp=(-0.25, 1.0))
    assert y[1].isnan().all()
    assert y[::2].isfinite().all()
