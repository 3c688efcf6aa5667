"""On a CPU, two thin convolutions of a large tensor run span by span, as one unit."""

import copy

import pytest
import torch
from compiling import compiled, count, with_explanations
from torch import nn

import polytap
from support import assert_close, exact, random


class Unit(nn.Module):
    """The layers around the pair make its tensors channels-last."""

    def __init__(self, rank, first, second):
        super().__init__()
        conv = getattr(nn, f"Conv{rank}d")
        self.enter, self.leave = conv(2, 16, 1), conv(16, 1, 1)
        self.first, self.second = conv(16, 16, **first), conv(16, 16, **second)

    def forward(self, x):
        h, mask = self.enter(x), x[:, :1]
        y = self.first(h.tanh() * mask)
        y = self.second((y * mask if y.shape == h.shape else y).relu())
        return self.leave(y + h if y.shape == h.shape else y), y.sum()


def taps(count, **options):
    return {"kernel_size": count, **options}


CASES = {
    "residual": ((1, 2, 100_003), taps(7, padding=9, dilation=3), taps(3, padding=1)),
    "reflected": ((3, 2, 33_001), *[taps(3, padding=2, padding_mode="reflect")] * 2),
    "strided": ((1, 2, 200_001), taps(4, stride=2), taps(5, stride=3, padding=1)),
    "whole samples": ((200, 2, 500), taps(3, padding=1), taps(1)),
    "images": ((2, 2, 1000, 50), taps(3, padding=1), taps((1, 3), padding=(0, 1))),
}


def build(name):
    sizes, first, second = CASES[name]
    model, x = Unit(len(sizes) - 2, first, second).eval(), random(*sizes)
    return model, x, copy.deepcopy(model).double()(exact(x))[0]


@pytest.mark.parametrize("name", CASES)
@torch.no_grad()
def test_units(name):
    model, x, expected = build(name)
    net = polytap.trace(model, x)
    assert_close(net(x)[0], expected)
    assert "a unit in spans" in net.explain()


@torch.no_grad()
def test_a_unit_overwrites_a_residual_that_only_its_sum_reads():
    model = Unit(1, taps(7, padding=3), taps(3, padding=1))
    model.skip, model.second = nn.Conv1d(2, 64, 1), nn.Conv1d(16, 64, 3, padding=1)
    model.leave = nn.Conv1d(64, 1, 1)

    def function(m, x):
        residual, h = m.skip(x), m.enter(x)
        return m.leave(m.second(m.first(h).relu()) + residual), h[:, :1]

    x = random(1, 2, 100_003)
    net = polytap.trace(lambda x: function(model, x), x)
    assert_close(net(x)[0], function(copy.deepcopy(model).double(), exact(x))[0])
    assert "a unit in spans" in net.explain()
    assert count(net.explain(), "workspace") < 2 * 64 * x[0, 0].nbytes


@torch.no_grad()
def test_weights_that_may_change():
    model, x, expected = build("residual")
    (output, _), explanations = with_explanations(compiled(model), x)
    assert_close(output, expected)
    assert "a unit in spans" in explanations[0]


@torch.no_grad()
def test_the_result_does_not_depend_on_the_threads():
    model, x, _ = build("residual")
    before, outputs = torch.get_num_threads(), []
    try:
        for threads in (1, 5):
            torch.set_num_threads(threads)
            outputs.append(polytap.trace(model, x)(x)[0])
    finally:
        torch.set_num_threads(before)
    assert torch.equal(*outputs)
