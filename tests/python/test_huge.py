"""Tensors whose indices or byte offsets pass 32 bits. Each test needs up to 9 GB."""

import math
import random as choice

import pytest
import torch

import polytap
from slow import slow_on_cpu
from support import assert_close, random, reference

LAYERS = {  # type, input, weight, groups
    "input elements": (torch.float16, (1, 514, 2048, 2048), (1, 514, 3, 3), 1),
    "input bytes": (torch.bfloat16, (1, 16, 124, 1282, 722), (16, 16, 1, 3, 3), 1),
    "output elements": (torch.float16, (1, 4, 2048, 2048), (520, 4, 3, 3), 1),
    "depthwise": (torch.float16, (1, 514, 2048, 2048), (514, 1, 3, 3), 514),
    "one row": (torch.float16, (1, 1, 2**31 + 1001), (1, 1, 3), 1),
}
WINDOW_PIXELS = 256


def repeating_random(sizes, **placement):
    """Drawing every value would take a CPU minutes. An index that wraps misses a prime period."""
    period, count = random(1_000_003, **placement), math.prod(sizes)
    return period.repeat(count // len(period) + 1)[:count].view(sizes)


def windows(sizes):
    """Slices of the spatial axes: in the first and the last corner, and at random."""
    side, draw = round(WINDOW_PIXELS ** (1 / len(sizes))), choice.Random(0)
    for pick in (min, max, *[draw.randint] * 6):
        starts = [pick(0, size - side) for size in sizes]
        yield [slice(start, start + side) for start in starts]


@slow_on_cpu
@pytest.mark.parametrize("layer", LAYERS)
def test_past_32_bits(layer, device):
    dtype, input_sizes, weight_sizes, groups = LAYERS[layer]
    name, kernel = f"conv{len(input_sizes) - 2}d", weight_sizes[2:]
    x = repeating_random(input_sizes, device=device, dtype=dtype)
    weight = random(*weight_sizes, device=device, dtype=dtype)
    output = getattr(polytap, name)(x, weight, groups=groups)

    assert output.max().isfinite()  # NaN wherever nothing was written
    for window in windows(output.shape[2:]):
        under = [slice(w.start, w.stop + k - 1) for w, k in zip(window, kernel, strict=True)]
        wanted = reference(name, x[(..., *under)], weight, groups=groups)
        assert_close(output[(..., *window)], wanted)
