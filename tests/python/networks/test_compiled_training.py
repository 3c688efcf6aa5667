"""Training steps that networks share with Inductor, here for the sake of a flip or a pool."""

import copy

import pytest
import torch
import torch.nn.functional as F
from compiling import compiled
from torch.utils.checkpoint import checkpoint

import polytap
from support import GRADIENT_BOUND, assert_close, check_gradients, exact, random


def strided(x, w):
    y = F.conv1d(x, w, stride=3).tanh()
    return F.avg_pool1d(F.conv_transpose1d(y, w, stride=2, output_padding=1), 2) * w[0, 0, 0]


def test_with_sizes_that_vary(rests, device):
    ours = compiled(strided)
    for length in (30, 31, 32):
        x, w = (random(*s, device=device).requires_grad_() for s in ((2, 4, length), (4, 4, 3)))
        torch._dynamo.mark_dynamic(x, 2)
        doubles = [exact(each).requires_grad_() for each in (x, w)]
        ours(x, w).square().sum().backward()
        strided(*doubles).square().sum().backward()
        assert_close(x.grad, doubles[0].grad, GRADIENT_BOUND)
        assert_close(w.grad, doubles[1].grad, GRADIENT_BOUND)
    forward, backward = rests
    assert forward.count("network") == backward.count("network") == 2
    assert not {"convolution", "layer"} & {*forward}
    assert not {"convolution", "convolution_backward", "layer"} & {*backward}


def adds_in_place(x, w):
    h = x * 2
    h += F.conv1d(F.pad(h, (2, 0)), w)
    return h.flip(2)


def checkpointed(x, w):
    def block(x):
        return F.conv1d(F.conv1d(x, w).tanh(), w).tanh()

    return checkpoint(block, x, use_reentrant=False)


def own_functions(x, w):
    convolve = F.conv1d if x.dtype == torch.float64 else polytap.conv1d
    return F.group_norm(convolve(x, w, w[0, :, 0], padding="same"), 2).flip(2)


@pytest.mark.parametrize(
    ("function", "networks"),
    [(adds_in_place, [1, 1]), (checkpointed, [2, 4]), (own_functions, [1, 1])],
)
def test_gradients(function, networks, rests, device):
    check_gradients(compiled(function), function, [random(2, 4, 20), random(4, 4, 3)], device)
    assert [names.count("network") for names in rests] == networks
    assert not any("convolution" in names for names in rests)


def test_a_normed_layer_keeps_one_tensor(rests):
    def function(x, w):
        for _ in range(3):
            x = F.leaky_relu(F.instance_norm(F.conv1d(x, w, padding=1)))
        return x.flip(2)

    x, w, kept = random(2, 4, 100), random(4, 4, 3).requires_grad_(), []
    (ours := compiled(function))(x, w)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
        ours(x, w)
    assert sum(each.numel() == x.numel() for each in kept) == 4  # with the input


def test_spectral_norm(rests, device):
    """Its power iteration writes to buffers, which must happen once a step."""
    model = torch.nn.utils.parametrizations.spectral_norm(torch.nn.Conv1d(4, 6, 3))
    reference, x = copy.deepcopy(model).double(), random(2, 4, 20)
    ours = compiled(model.to(device))
    for _ in range(2):
        ours(x.to(device)).square().sum().backward()
        reference(exact(x)).square().sum().backward()
    for found, wanted in zip(model.parameters(), reference.parameters(), strict=True):
        assert_close(found.grad, wanted.grad, GRADIENT_BOUND)
    assert all("network" in names for names in rests)
