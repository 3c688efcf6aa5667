"""Frozen weights on a CPU use transforms, unless they are switched off."""

import pytest
import torch

import polytap
from support import assert_close, random, reference


@pytest.mark.parametrize(
    ("name", "pixels", "kernel"), [("conv1d", (700,), (7,)), ("conv2d", (24, 28), (3, 3))]
)
def test_the_switch(name, pixels, kernel):
    """Sums of small integers are exact unless they were transformed."""
    x = torch.randint(-3, 4, (1, 48, *pixels)).float()
    weight = torch.randint(-3, 4, (48, 48, *kernel)).float()
    convolve, expected = getattr(polytap, name), reference(name, x, weight)
    assert torch.equal(convolve(x, weight).double(), expected)

    transformed = convolve(x, polytap.freeze(weight))
    assert_close(transformed, expected)
    assert not torch.equal(transformed.double(), expected)

    assert polytap.allow_transforms(False) is True
    try:
        assert torch.equal(convolve(x, weight).double(), expected)
    finally:
        assert polytap.allow_transforms(True) is False
    assert torch.equal(convolve(x, weight), transformed)


@pytest.mark.parametrize("taps", [3, 7], ids=["short", "long"])
def test_a_sound_spreads_its_error_no_further_than_a_tile(taps):
    x, weight = torch.zeros(1, 48, 700), random(48, 48, taps)
    x[..., 333:367] = 1000 * random(48, 34)
    expected = reference("conv1d", x, weight)
    y = polytap.conv1d(x, polytap.freeze(weight))
    assert_close(y, expected)

    silent = expected == 0
    assert 0 < y[silent].abs().max() <= 2e-6 * expected.abs().max()
    longest_tile = 29
    assert not y[..., : 333 - taps - longest_tile].any()
    assert not y[..., 367 + longest_tile :].any()


def test_a_deep_stack_of_image_layers_stays_within_the_bound():
    """The layers' errors add up, so each must be well under the bound."""
    x = y = random(1, 128, 30, 30)
    for _ in range(12):
        weight = polytap.freeze(random(128, 128, 3, 3) / 34)
        x, y = reference("conv2d", x, weight, padding=1), polytap.conv2d(y, weight, padding=1)
    assert (y - x).norm() <= 2e-6 * x.norm()


def test_the_switch_takes_only_a_bool():
    with pytest.raises(TypeError, match="not 'off'"):
        polytap.allow_transforms("off")
