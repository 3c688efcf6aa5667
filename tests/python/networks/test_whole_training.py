"""Training steps that run as two networks, without Inductor, against PyTorch's in float64."""

import copy
import random as dice

import pytest
import torch
import torch.nn.functional as F
from compiling import compiled, kernels
from programs import function_of, random_body
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef

from polytap._compile import whole
from polytap._compile.calls import Call
from slow import slow
from support import GRADIENT_BOUND, assert_close, check_gradients, exact, needs_gpu, random


@pytest.fixture
def passes(monkeypatch, rests):
    """The kernels of each pass that has been compiled. Nothing may be left to PyTorch."""
    seen, rewrite = [], whole.rewrite

    def spy(*arguments):
        calls, account = rewrite(*arguments), arguments[-1]
        assert not account.left
        seen.append([each for _, text in account.networks for each in kernels(text)])
        return calls

    monkeypatch.setattr(whole, "rewrite", spy)
    yield seen
    assert seen
    assert not rests


ACTIVATIONS = ["relu", "leaky_relu", "elu", "sigmoid", "tanh", "gelu"]
ACTIVATIONS += ["silu"] * (torch.__version__ >= "2.11")  # 2.4 spells out its gradient


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activations_gradient_joins_the_convolution(name, passes, device):
    def function(x, w):
        return F.conv1d(getattr(F, name)(F.conv1d(x, w)), w)

    check_gradients(compiled(function), function, [random(2, 4, 20), random(4, 4, 3)], device)
    forward, backward = (" ".join(each).split() for each in passes)
    assert f"conv_transpose {name}_gradient" in passes[1]
    assert forward.count("conv") == backward.count("conv_transpose") == 2
    assert "conv" not in backward


@pytest.mark.parametrize("slope", [0.0, -0.5])
def test_a_slope_that_hides_the_arguments_sign(slope, passes):
    def function(x, w):
        return F.conv1d(F.leaky_relu(F.conv1d(x, w), slope), w)

    check_gradients(compiled(function), function, [random(2, 4, 20), random(4, 4, 3)])


def normed(x, w, gain, shift):
    y = F.leaky_relu_(F.instance_norm(F.conv2d(x, w, padding=1), weight=gain, bias=shift))
    y = F.gelu(F.group_norm(F.conv2d(y, w, padding=1) + 3, 2, shift, gain))
    return F.conv2d(F.instance_norm(F.conv2d(y, w, padding=1)), w, gain)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_norms(layout, passes, device):
    x, w = (random(*sizes).to(memory_format=layout) for sizes in [(2, 6, 7, 9), (6, 6, 3, 3)])
    check_gradients(compiled(normed), normed, [x, w, random(6), random(6)], device)
    assert sum(each.endswith("add_product") for each in passes[1]) == 3


def test_a_normed_layer_keeps_one_tensor(passes):
    tensors, kept = [random(2, 6, 7, 9), random(6, 6, 3, 3).requires_grad_(), *random(2, 6)], []
    (ours := compiled(normed))(*tensors)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
        ours(*tensors)
    assert sum(each.shape == tensors[0].shape for each in kept) == 4  # with the input


@pytest.mark.skipif(torch.__version__ < "2.11", reason="it traces every gradient as contiguous")
def test_a_gradient_in_another_layout_is_not_held_twice(passes, monkeypatch):
    def function(x, w):
        y = F.conv2d(x, w)
        return y.tanh(), y

    def spy(call, *arguments):
        alive.extend(not each.expired() for each in given)
        return run(call, *arguments)

    given, alive, run = [], [], Call.run
    monkeypatch.setattr(Call, "run", spy)
    x, w = random(2, 6, 7, 9).to(memory_format=torch.channels_last), random(6, 6, 3, 3)
    _, y = compiled(function)(x, w.requires_grad_())
    y.register_hook(lambda gradient: given.append(StorageWeakRef(gradient.untyped_storage())))
    (found,) = torch.autograd.grad(y[1].square().sum(), w)  # indexing's gradient is contiguous
    assert alive == [False]
    w = exact(w).requires_grad_()
    (wanted,) = torch.autograd.grad(function(exact(x), w)[1][1].square().sum(), w)
    assert_close(found, wanted, GRADIENT_BOUND)


def test_the_backward_pass_may_run_twice_and_repeats_its_bits(passes, device):
    sizes = (2, 6, 7, 9), (6, 6, 3, 3), (6,), (6,)
    tensors = [random(*each, device=device).requires_grad_() for each in sizes]
    loss = compiled(normed)(*tensors).square().sum()
    first, second = (torch.autograd.grad(loss, tensors, retain_graph=True) for _ in range(2))
    assert all(map(torch.equal, first, second))


def test_sizes_that_vary(passes, device):
    def function(x, w):
        return F.conv_transpose1d(F.conv1d(x, w, stride=3).tanh(), w, stride=2)[..., 1:-2]

    ours = compiled(function, dynamic=None)
    for length in (30, 31, 32, 44):
        check_gradients(ours, function, [random(2, 4, length), random(4, 4, 3)], device)
    assert len(passes) == 4  # for the first length, and for any


def small_vocoder():
    weight_norm = nn.utils.parametrizations.weight_norm
    first, last = nn.ConvTranspose1d(16, 16, 4, 2, 1), nn.Conv1d(16, 1, 7, padding=3)
    return nn.Sequential(weight_norm(first), nn.ELU(), weight_norm(last), nn.Tanh())


def test_weight_norm(passes, device):
    model, x = small_vocoder(), random(2, 16, 21)
    reference = copy.deepcopy(model).double()
    compiled(model.to(device))(x.to(device)).square().sum().backward()
    reference(exact(x)).square().sum().backward()
    for ours, theirs in zip(model.parameters(), reference.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad, GRADIENT_BOUND)


@needs_gpu
def test_autocast(passes):
    """The measure is eager PyTorch's own error."""
    model, x = small_vocoder().cuda(), random(2, 16, 210, device="cuda")

    def gradients(run, model, x):
        with torch.autocast("cuda", torch.bfloat16):
            loss = run(x).double().square().sum()
        return torch.cat([g.flatten() for g in torch.autograd.grad(loss, [*model.parameters()])])

    reference = copy.deepcopy(model).double()
    wanted = gradients(reference, reference, x.double())
    ours, eager = ((gradients(run, model, x) - wanted).norm() for run in (compiled(model), model))
    assert ours <= 1.5 * eager


# In each, a and b are N x 4 x L, w is a weight and v a vector. All keep the shape.
STATEMENTS = [
    "F.conv1d(a, w, v, padding=1)",
    "F.conv1d(F.pad(a, (4, 0)), w, dilation=2)",
    "F.conv1d(a, w[:, :2], padding=5, groups=2)[..., 3 : 3 + a.shape[2]]",
    "F.conv_transpose1d(a, w, v)[..., :-2]",
    "F.conv_transpose1d(F.conv1d(a, w, None, 2, 1), w, v, 2)[..., -a.shape[2] :]",
    "a - 0.5 * b",
    "a.tanh() * b.sigmoid()",
    "a * v[:, None] - b.mean(2, True)",
    "F.group_norm(a + x, 2, v, -v, 0.1)",
    "F.instance_norm(a + x, eps=0.1).relu_()",
    "F.leaky_relu(a, 0.2)",
    "F.elu(a) + F.gelu(b)",
    "torch.cat([a[:, 2:], b[:, :2]], 1)",
    "a.mT.contiguous().mT",
]


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(s, marks=slow) for s in range(2, 60))])
def test_random_graphs(seed, passes, device):
    first = "F.conv1d(x, w, v, padding=1)"
    lines, names = random_body(dice.Random(seed), first, STATEMENTS, most=12, recent=2)
    function = function_of(lines, f"{names[-1]} + t0")
    tensors = [random(2, 4, 13), random(4, 4, 3) / 2, random(4)]
    check_gradients(compiled(function), function, tensors, device)
