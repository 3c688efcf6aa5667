"""On a GPU, a convolution reads the layout that suits it, whichever the caller has."""

import re

import pytest
import torch
import torch.nn.functional as F

import polytap
from support import assert_close, exact, needs_gpu, random


def causal(x, cache, w):
    return F.conv3d(torch.cat([cache, x], 2), w, padding=(0, 1, 1))


def thin(x, cache, w):
    return F.conv3d(x, w, padding=1)


@needs_gpu
@pytest.mark.parametrize("given", [torch.contiguous_format, torch.channels_last_3d])
@pytest.mark.parametrize(
    ("function", "channels", "read"), [(causal, 16, "channels-last"), (thin, 4, "row-major")]
)
def test_the_layout_that_is_read(function, channels, read, given):
    tensors = [
        random(*sizes, device="cuda", dtype=torch.float16).contiguous(memory_format=given)
        for sizes in ((2, channels, 3, 9, 10), (2, channels, 2, 9, 10), (24, channels, 3, 3, 3))
    ]
    network = polytap.trace(function, *tensors)
    assert_close(network(*tensors), function(*map(exact, tensors)))
    assert re.search(r"\d: conv .*\n.* float16 (\S+) to", network.explain())[1] == read
