"""The few tests in which Inductor generates the code around the networks."""

import copy

import pytest
import torch
import torch.nn.functional as F
from compiling import compiled, with_explanations
from torch import nn

from slow import slow_on_cpu
from support import assert_close, check_gradients, exact, needs_gpu, random


@pytest.fixture(autouse=True)
def forget_graphs():
    torch.compiler.reset()


def test_sizes_that_vary(device):
    def function(x, w):
        y = F.conv1d(F.elu(x), w, stride=2).relu()
        z = F.conv_transpose1d(y.cumsum(2), w)
        return z.view(-1, z.shape[2]), y

    ours = compiled(function)
    for length in (20, 27):
        x, w = random(2, 4, length, device=device), random(4, 4, 3, device=device)
        torch._dynamo.mark_dynamic(x, 2)
        outputs, explanations = with_explanations(ours, x, w)
        assert len(explanations) == 2
        for output, wanted in zip(outputs, function(exact(x), exact(w)), strict=True):
            assert_close(output, wanted)


@slow_on_cpu
def test_operations_that_are_left_to_it(device):
    def function(x, w):
        y = F.layer_norm(F.conv1d(x, w).mT, (4,)).softmax(1)
        return F.interpolate(F.gelu(y), scale_factor=2), F.pad(x, (0, 0))

    x, w = random(2, 4, 20, device=device), random(4, 4, 3, device=device)
    y, copied = compiled(function)(x, w)
    assert_close(y, function(exact(x), exact(w))[0])
    assert torch.equal(copied, x)
    assert copied.data_ptr() != x.data_ptr()


@slow_on_cpu
def test_a_causal_cache_is_cut_out_in_the_network(device):
    def function(x, cache, w):
        h = F.conv1d(x, w).relu()
        return h[..., -2:].clone(), F.conv1d(torch.cat([cache, h], 2), w).softmax(1)

    tensors = [random(*sizes, device=device) for sizes in [(1, 4, 20), (1, 4, 2), (4, 4, 3)]]
    found, (explanation,) = with_explanations(compiled(function), *tensors)
    for output, reference in zip(found, function(*map(exact, tensors)), strict=True):
        assert_close(output, reference)
    assert explanation.count("copy for concatenate") == 1  # the cache's, and not h's


@slow_on_cpu
def test_training(device):
    def function(x, w):
        return F.max_pool1d(F.conv1d(F.conv1d(x, w).tanh(), w), 2)

    check_gradients(compiled(function), function, [random(2, 8, 64), random(8, 8, 3)], device)


@needs_gpu
@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
@pytest.mark.usefixtures("both_allocators")
def test_modes(mode):
    layers = (
        nn.Conv2d(8, 6, 3),
        nn.BatchNorm2d(6),
        nn.Conv2d(6, 8, 3),
        nn.ReLU6(True),
        nn.Softmax(1),
    )
    model = nn.Sequential(*layers).eval()
    reference, ours = copy.deepcopy(model).double(), compiled(model.cuda(), mode=mode)
    for _ in range(5):
        x = random(2, 8, 12, 12, device="cuda")
        with torch.no_grad():
            assert_close(ours(x), reference(exact(x)))


@needs_gpu
@torch.no_grad()
def test_a_float_that_varies_stays_in_the_network():
    def function(x, w, gain):
        return F.conv1d(F.conv1d(x, w) * gain, w)

    x, w, ours = random(2, 4, 20, device="cuda"), random(4, 4, 3, device="cuda"), compiled(function)
    for gain in (0.3, -1.7, 2.9):
        output, explanations = with_explanations(ours, x, w, gain)
        assert_close(output, function(exact(x), exact(w), gain))
        assert len(explanations) == 1
