"""Frozen weights on a CPU use transforms, unless they are switched off."""

import pytest
import torch

import polytap
from support import assert_close, reference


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


def test_the_switch_takes_only_a_bool():
    with pytest.raises(TypeError, match="not 'off'"):
        polytap.allow_transforms("off")
