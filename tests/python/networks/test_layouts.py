"""On a GPU, a convolution reads the layout that suits it, whichever the caller has."""

import copy
import re

import pytest
import torch
from torch import nn

import polytap
from support import assert_close, exact, needs_gpu, random


class Joined(nn.Conv3d):
    """With two parts, the first is a causal cache."""

    def forward(self, *parts):
        return super().forward(torch.cat(parts, 2))


@needs_gpu
@pytest.mark.parametrize("given", [torch.contiguous_format, torch.channels_last_3d])
@pytest.mark.parametrize(
    ("parts", "ins", "outs", "read"),
    [(2, 16, 24, "channels-last"), (2, 16, 264, "channels-last"), (1, 4, 24, "row-major")],
)
def test_the_layout_that_is_read(parts, ins, outs, read, given):
    model = Joined(ins, outs, 3, padding=(0, 1, 1)).to("cuda", torch.float16)
    tensors = [random(2, ins, 3, 9, 10, device="cuda", dtype=torch.float16) for _ in range(parts)]
    tensors = [each.contiguous(memory_format=given) for each in tensors]
    network = polytap.trace(model, *tensors)
    reference = copy.deepcopy(model).cpu().double()
    assert_close(network(*tensors), reference(*map(exact, tensors)))
    assert re.search(r"\d: conv .*\n.* float16 (\S+) to", network.explain())[1] == read
