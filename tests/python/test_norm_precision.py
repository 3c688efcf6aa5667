"""GroupNorm's statistics lose nothing to cancellation or to long sums."""

import pytest
import torch

import polytap
from polytap import _launch
from slow import slow_on_cpu
from support import FP32_BOUND, conv_norm_pool, exact, random, reference

MATH_FMA = 1  # polytap.h has it; no PyTorch switch selects it

with_and_without_pool = pytest.mark.parametrize("pool", [None, 2])


def check_beside_pytorch(*tensors, **options):
    """The error is within the `fp32` bound, or twice PyTorch's in float32."""
    wanted = reference("conv_norm_pool", *tensors, **options)
    ours, theirs = (
        float((exact(function(*tensors, **options)) - wanted).norm() / wanted.norm())
        for function in (polytap.conv_norm_pool, conv_norm_pool)
    )
    print(f"error {ours:.2e}; PyTorch's {theirs:.2e}")
    assert ours <= max(FP32_BOUND, 2 * theirs)


@with_and_without_pool
def test_mean_100_from_the_bias(pool, device):
    x, weight = random(2, 8, 66, 66, device=device), random(16, 8, 3, 3, device=device)
    weight *= 0.01 / reference("conv2d", x, weight).std().item()
    bias = torch.full((16,), 100.0, device=device)
    check_beside_pytorch(x, weight, bias, num_groups=4, pool=pool, eps=1e-9)


@with_and_without_pool
def test_mean_100_from_the_input_in_fma_mode(pool, device, monkeypatch):
    prepare = _launch.prepare
    monkeypatch.setattr(_launch, "prepare", lambda layer, _, *rest: prepare(layer, MATH_FMA, *rest))
    x = 100 + 0.01 * torch.randn(2, 16, 64, 64).to(device)
    weight = torch.eye(16, device=device)[torch.randperm(16), :, None, None]
    check_beside_pytorch(x, weight, num_groups=4, pool=pool, eps=1e-9)


@slow_on_cpu
@with_and_without_pool
def test_forty_million_values_in_a_group(pool, device):
    x, weight = random(1, 4, 5_000_000, device=device) + 0.5, random(8, 4, 1, device=device)
    check_beside_pytorch(x, weight, random(8, device=device), num_groups=1, pool=pool)
