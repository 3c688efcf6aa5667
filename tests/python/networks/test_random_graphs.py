"""Seeded programs with in-place writes, views, several users and changing sizes, against eager."""

import random as dice

import pytest
from compiling import compiled
from programs import function_of, random_body

import polytap
from slow import slow
from support import assert_close, exact, random

BOUND = 2e-5  # of twenty operations in a row

# In each, a and b are N x 4 x L, w is a weight and v a vector. All keep the shape.
STATEMENTS = [
    "F.conv1d(a, w, v, padding=1)",
    "F.conv1d(F.pad(a, (4, 0)), w, dilation=2)",
    "F.conv1d(F.pad(a, (1, 1), 'reflect'), w)",
    "F.conv1d(a, w, padding=5)[..., 3 : 3 + a.shape[2]]",
    "F.conv_transpose1d(a, w, v)[..., :-2]",
    "F.conv_transpose1d(F.conv1d(a, w, None, 2, 1), w, v, 2)[..., : a.shape[2]]",
    "F.max_pool1d(F.conv1d(F.interpolate(a, scale_factor=2), w, padding=1), 2)",
    "F.linear(a.mT, w[..., 0], v).mT",
    "a + b",
    "a - 0.5 * b",
    "a.tanh() * b.sigmoid()",
    "a + (v[:, None] * a).sin() ** 2 / v[:, None]",
    "a - b.mean(2, True)",
    "F.group_norm(a + x, 2, v, -v, 0.1)",
    "F.batch_norm(a, v - 1, v, v, -v)",
    "F.elu(a)",
    "torch.cat([a[:, 2:], b[:, :2]], 1)",
    "F.glu(torch.cat([a, b], 1), 1)",
    "a.view(a.shape)",
    "a.mT.contiguous().mT",
    "a[:, :, None].squeeze(2)",
    "a.clone()",
]
WRITES = [
    "a.add_(b.tanh())",
    "F.leaky_relu(a, 0.2, inplace=1)",
    "a.mT.mul_(v - 0.5).mT",
    "a.add_(F.conv1d(F.pad(a, (2, 0)), w))",
    "(a[:, 1:3].neg_(), a)[1]",
    "a.unsqueeze_(0).squeeze_(0)",
]
FOREIGN = ["a.flip(2)", "a.softmax(1)", "x.mul_(0.5)"]


def program(seed, statements):
    rolls = dice.Random(seed)
    lines, names = random_body(rolls, "F.conv1d(x, w, padding=1)", statements, most=14, recent=3)
    return function_of(lines, f"{names[-1]}, {', '.join(rolls.sample(names, 2))}")


def seeds(quick):
    return [*range(quick), *(pytest.param(seed, marks=slow) for seed in range(quick, 50))]


def aliases(tensors):
    addresses = [tensor.untyped_storage().data_ptr() for tensor in tensors]
    return [addresses.index(address) for address in addresses]


@pytest.mark.parametrize("seed", seeds(3))
def test_traced(seed, device):
    function = program(seed, STATEMENTS + WRITES)
    w, v = random(4, 4, 3, device=device) / 2, random(4, device=device) / 2 + 1
    network = polytap.trace(lambda x: function(x, w, v), random(2, 4, 12, device=device))
    for sizes in ((2, 4, 12), (3, 4, 17), (2, 4, 5)):
        x = random(*sizes, device=device)
        for output, wanted in zip(network(x), function(*map(exact, (x, w, v))), strict=True):
            assert_close(output, wanted, BOUND)


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.usefixtures("rests")
def test_compiled(seed, device):
    function = program(1000 + seed, STATEMENTS + WRITES + FOREIGN)
    ours = compiled(function)
    for length in (12, 17, 6):
        tensors = [t.to(device) for t in (random(2, 4, length), random(4, 4, 3) / 2, random(4) + 2)]
        doubles = [*map(exact, tensors)]
        outputs, expected = (*ours(*tensors), tensors[0]), (*function(*doubles), doubles[0])
        for output, wanted in zip(outputs, expected, strict=True):
            assert_close(output, wanted, BOUND)
        assert aliases(outputs) == aliases(expected)
