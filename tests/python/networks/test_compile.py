"""torch.compile's back end: what it takes, what it leaves, and what must stay as PyTorch has it."""

import copy
import gc
import itertools

import pytest
import torch
import torch.nn.functional as F
from compiling import compiled, count, kernels, with_explanations
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils.parametrizations import weight_norm

import polytap
from polytap._compile import regions
from polytap._compile.calls import _calls
from slow import slow
from support import assert_close, conv_norm_pool, exact, needs_gpu, random

pytestmark = pytest.mark.usefixtures("rests")


def snake(x, alpha):
    flat = x.reshape(x.shape[0], x.shape[1], -1)
    flat = flat + (alpha + 1e-9).reciprocal() * torch.sin(alpha * flat).pow(2)
    return flat.reshape(x.shape)


def residual_unit(x, w, v):
    return snake(F.conv1d(snake(x, v[:, None]), w / 4, padding=1), v[:, None]) + x


def input_changes_after_its_step(x, w, v):
    y = F.relu(x)
    x.view(-1).neg_()
    return F.conv1d(y, w)


def activates_in_place(x, w, v):
    return F.conv1d(F.leaky_relu(x, 0.2, inplace=1), w, padding=1) + x


def changes_shape_in_place(x, w, v):
    return F.conv1d(x, w).relu_().unsqueeze_(0)


def side_branch(x, w, v):
    y = F.conv1d(x, w, padding=1)
    return F.conv1d(y * (x + 1).cumsum(2), w)


def normalises_for_attention(x, w, v):
    return F.layer_norm(F.gelu(F.conv1d(x, w)).mT, (4,), v).softmax(1)


# Each takes a 2x4x20 input, a 4x4x3 weight and a positive vector of 4. A comma ends a kernel, and a
# bar a network.
CASES = [
    (lambda x, w, v: F.gelu(F.conv1d(F.elu(x), w, v, 2), approximate="tanh"), "elu conv gelu_tanh"),
    (lambda x, w, v: F.mish(F.conv_transpose1d(F.silu(x), w, v, 2)), "silu conv_transpose mish"),
    (lambda x, w, v: F.relu6(2 * F.conv1d(x, w) - 1, True), "conv multiply subtract clamp"),
    (lambda x, w, v: F.prelu(F.dropout(F.conv1d(x, w), 0.5, False), v), "conv leaky_relu"),
    (lambda x, w, v: F.batch_norm(F.conv1d(x, w), None, None, training=True), "conv"),
    (lambda x, w, v: F.avg_pool1d(F.instance_norm(F.conv1d(x, w)), 3), "conv group_norm avg_pool"),
    (lambda x, w, v: F.conv1d(F.pad(x.tanh(), (2, 1), "circular"), w), "tanh conv"),
    (lambda x, w, v: F.conv1d(x, w, padding=5)[..., :2].relu(), "conv slice relu"),
    (lambda x, w, v: F.hardswish(x.mT @ x), "matmul hardswish"),
    (lambda x, w, v: F.linear(x.mT, x[0].mT, x[1, 0]).relu(), "matmul add relu"),
    (lambda x, w, v: polytap.conv1d(x.relu(), w).tanh(), "relu conv tanh"),
    (lambda x, w, v: polytap.conv_norm_pool(x, w, num_groups=2).tanh(), "conv group_norm tanh"),
    (lambda x, w, v: F.conv1d(F.conv1d(x, w).cumsum(2).relu(), w), "conv | conv"),
    (lambda x, w, v: F.conv1d(x, w).tanh().mean(2), "conv tanh, mean"),
    (lambda x, w, v: F.conv1d(x, w).tanh().mean(2).cos(), "conv tanh"),
    (lambda x, w, v: F.interpolate(F.elu(x), 30), ""),
    (lambda x, w, v: F.conv1d(F.pad(x.softmax(1), (2, 0)), w), "conv"),
    (lambda x, w, v: F.conv1d((x @ x.mT).relu(), w), "relu conv"),
    (lambda x, w, v: F.interpolate(F.conv1d(x, w).relu(), 30).cos(), "conv relu"),
    (lambda x, w, v: (y := F.conv1d(x, w)).tanh().cos() * y.cos(), "conv"),
    (lambda x, w, v: x @ x.mT, ""),
    (lambda x, w, v: F.conv1d(x[:0], w), ""),
    (lambda x, w, v: F.conv1d(x.double(), w.double()).float(), ""),
    (lambda x, w, v: F.conv1d(x, w, stride=2**21), ""),
    (side_branch, "conv multiply, conv"),
    (normalises_for_attention, "conv gelu"),
    (input_changes_after_its_step, "relu conv"),
    (activates_in_place, "leaky_relu, conv add"),
    (changes_shape_in_place, "conv relu"),
]


@pytest.mark.parametrize(("function", "expected"), CASES)
def test_what_is_taken(function, expected, monkeypatch):
    tensors = [random(2, 4, 20), random(4, 4, 3), random(4) + 1.5]
    doubles = [exact(tensor) for tensor in tensors]
    output, explanations = with_explanations(compiled(function), *tensors)
    assert " | ".join(", ".join(kernels(text)) for text in explanations) == expected
    monkeypatch.setattr(polytap, "conv1d", F.conv1d)
    monkeypatch.setattr(polytap, "conv_norm_pool", conv_norm_pool)
    assert_close(output, function(*doubles))
    assert_close(tensors[0], doubles[0])


def test_a_graph_that_is_all_one_network_needs_no_inductor(rests, device):
    ours = compiled(residual_unit)
    for length in (20, 21, 33):
        tensors = [t.to(device) for t in (random(2, 4, length), random(4, 4, 3), random(4) + 1.5)]
        output, (explanation,) = with_explanations(ours, *tensors)
        assert_close(output, residual_unit(*map(exact, tensors)))
        assert "conv snake add" in kernels(explanation)[-1]
    assert rests == []


@torch.no_grad()
def test_a_classifiers_head_joins_the_network(rests, device):
    layers = nn.Conv2d(3, 80, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(80, 5)
    model, x = nn.Sequential(*layers), random(2, 3, 12, 12, device=device)
    expected = copy.deepcopy(model).double()(exact(x))
    assert_close(compiled(model.to(device))(x), expected)
    assert rests == []


@needs_gpu
@pytest.mark.parametrize(("width", "is_taken"), [(96, True), (768, False)])
def test_narrow_linear_layers_among_convolutions_join_the_network(width, is_taken, rests):
    """The measure is eager PyTorch's own error."""

    def block(x, depthwise, gain, up, down):
        y = F.conv2d(x, depthwise, padding=3, groups=width).permute(0, 2, 3, 1)
        y = F.linear(F.gelu(F.linear(F.layer_norm(y, [width], gain), up)), down)
        return x + y.permute(0, 3, 1, 2) * gain[:, None, None]

    sizes = (2, width, 9, 11), (width, 1, 7, 7), (width,), (4 * width, width), (width, 4 * width)
    tensors = [random(*each, device="cuda", dtype=torch.bfloat16) / 8 for each in sizes]
    wanted = block(*map(exact, tensors))
    ours, eager = ((exact(run(*tensors)) - wanted).norm() for run in (compiled(block), block))
    assert ours <= 1.5 * eager
    assert [rest.count("mm") for rest in rests] == ([] if is_taken else [2])


def test_a_graph_without_inductor_may_still_switch_gradients_off():
    def function(x, w):
        torch.set_grad_enabled(False)
        return F.conv1d(x, w)

    x, w, ours = random(2, 4, 9), random(4, 4, 3), compiled(function)
    for _ in range(2):
        with torch.enable_grad():
            assert_close(ours(x, w), F.conv1d(exact(x), exact(w)))
            assert not torch.is_grad_enabled()


def test_a_large_norm_over_channels_is_left_whole(rests, monkeypatch):
    def function(x, w):
        y = F.conv1d(x, w)
        return F.conv1d(F.silu(F.normalize(y)), w, padding=1) + y

    monkeypatch.setattr(regions, "_LARGE_NORM", 100)
    x, w = random(2, 4, 20), random(4, 4, 3)
    output, explanations = with_explanations(compiled(function), x, w)
    assert_close(output, function(exact(x), exact(w)))
    assert [*map(kernels, explanations)] == [["conv"], ["conv add"]]


def test_a_crop_at_every_length(device):
    model = nn.ConvTranspose1d(4, 4, 4, stride=2).requires_grad_(False)
    reference, model = copy.deepcopy(model).double(), model.to(device)
    ours = compiled(lambda x: (model(x)[..., :-2], model(x.relu())[..., 1:-2].tanh() / x.shape[2]))
    for turn, length in enumerate((5, 6, 2, 31)):
        x = random(2, 4, length, device=device)
        with torch._dynamo.config.patch(error_on_recompile=turn > 2):
            view, fused = ours(x)
        assert_close(view, reference(exact(x))[..., :-2])
        assert_close(fused, reference(exact(x).relu())[..., 1:-2].tanh() / length)


def test_outputs_alias_as_they_do_in_eager_mode():
    def function(x, w):
        y = F.conv1d(x, w)
        return y, y.view(y.shape), y.clone(), F.pad(x, (0, 0)), x.mT

    x = random(2, 4, 9)
    y, view, clone, padded, transposed = compiled(function)(x, random(4, 4, 3))
    inductor_drops_it = torch.__version__ < "2.5" or torch.__version__.startswith("2.11.")
    assert y is not view or inductor_drops_it
    assert y.data_ptr() == view.data_ptr() != clone.data_ptr()
    assert padded.data_ptr() != x.data_ptr() == transposed.data_ptr()
    assert torch.equal(y, clone)


@pytest.mark.parametrize("inside", [False, True])
def test_tangents(inside):
    w, x, tangent = random(4, 4, 3), random(2, 4, 9), random(2, 4, 9)

    def layer(x):
        return F.conv1d(x, w.to(x.dtype)).tanh()

    def derivative(function, x, tangent):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(function(forward_ad.make_dual(x, tangent))).tangent

    if inside:
        found = torch.compile(derivative, backend="polytap")(layer, x, tangent)
    else:
        (ours := compiled(layer))(x)
        found = derivative(ours, x, tangent)
    assert_close(found, derivative(layer, exact(x), exact(tangent)))


def test_autocast(device):
    x, w = (2 * random(2, 4, 20, device=device)).round(), (2 * random(4, 4, 3)).round().to(device)
    with torch.autocast(device, torch.bfloat16):
        output = compiled(lambda x, w: F.conv1d(x.abs(), w).relu())(x, w)
    assert output.dtype == torch.bfloat16
    assert torch.equal(exact(output), F.conv1d(exact(x).abs(), exact(w)).relu())


class FiveSteps(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(8, 12, 3), nn.GroupNorm(4, 12)
        self.scale = nn.Parameter(torch.ones(12, 1, 1))
        self.pool, self.low, self.high = nn.MaxPool2d(4), -0.25, 1.0

    def forward(self, x):
        x = self.pool(self.norm(self.conv(x)) * self.scale)
        return torch.clamp(x, self.low, self.high)


@pytest.mark.parametrize("accelerated", [pytest.param(False, marks=slow), True])
def test_five_steps_are_one_call_at_any_size(accelerated, device):
    model = FiveSteps()
    for parameter in model.parameters():
        parameter.data.uniform_(-1, 1)
    reference = copy.deepcopy(model).double()
    model = polytap.accelerate(model) if accelerated else model
    ours = compiled(model.to(device), dynamic=True)
    # The pool leaves a remainder each time: whether it does is a guard of some PyTorch versions.
    for turn, sizes in enumerate([(2, 8, 19, 23), (3, 8, 27, 20), (5, 8, 13, 33)]):
        x = random(*sizes, device=device)
        with torch.no_grad(), torch._dynamo.config.patch(error_on_recompile=turn > 0):
            output, (explanation,) = with_explanations(ours, x)
        assert_close(output, reference(exact(x)))
        assert kernels(explanation) == ["conv group_norm multiply add multiply max_pool clamp"]


def normed_layers(*channels):
    layers = []
    for before, after in itertools.pairwise(channels):
        norm = nn.BatchNorm2d(after)
        for tensor in (norm.weight.data, norm.bias.data, norm.running_mean):
            tensor.uniform_(-1, 1)
        norm.running_var.uniform_(0.5, 2)
        layers += [nn.LeakyReLU(0.3), weight_norm(nn.Conv2d(before, after, 3, padding=1)), norm]
    return nn.Sequential(*layers).eval()


@torch.no_grad()
def test_changes_to_parameters_are_seen_and_take_a_few_launches(device):
    model = normed_layers(4, 6, 5, 3, 4, 5, 6).to(device)
    ours, x = compiled(model), random(2, 4, 7, 7, device=device)
    for _ in range(2):
        output, (explanation,) = with_explanations(ours, x)
        assert_close(output, copy.deepcopy(model).cpu().double()(exact(x)))
        model[2].running_mean.data.add_(1)
        model[4].parametrizations.weight.original0.data.neg_()
    assert kernels(explanation)[0] == "leaky_relu conv multiply add leaky_relu"
    assert count(explanation, "layers") == 6
    assert count(explanation, "other passes") <= 4


class Doubled(nn.Conv1d):
    def forward(self, x):
        return F.conv1d(x, 2 * self.weight)


@torch.no_grad()
def test_frozen_parameters_are_constants(device):
    """The doubled weight is kept, so a change through .data shows whether they are."""
    first, second = (Doubled(4, 4, 3, device=device) for _ in range(2))
    ours, x = compiled(lambda module, x: module(x)), random(2, 4, 9, device=device)
    expected = [2 * F.conv1d(exact(x), exact(each.weight)) for each in (first, second)]
    assert_close(ours(first, x), expected[0])
    for module, wanted in zip((first, second), expected, strict=True):
        assert_close(ours(polytap.freeze(module), x), wanted)
    first.weight.data.neg_()
    assert_close(ours(first, x), expected[0])
    first.weight.mul_(2)
    assert_close(ours(first, x), -2 * expected[0])
    first.weight.data.neg_()
    assert_close(ours(polytap.unfreeze(first), x), 2 * expected[0])

    del module, second
    gc.collect()
    assert not any(call._frozen._runners for call in _calls.values())


@torch.no_grad()
def test_a_frozen_models_buffers_may_change_and_move(device):
    model = nn.Sequential(nn.Conv1d(4, 4, 3), nn.BatchNorm1d(4)).to(device).eval()
    ours, x = compiled(polytap.freeze(model)), random(2, 4, 9, device=device)
    for change in (
        lambda: None,
        lambda: model[1].running_mean.add_(1),
        lambda: setattr(model[1].running_var, "data", 4 * model[1].running_var),
        lambda: setattr(model[0].weight, "data", -model[0].weight),
    ):
        change()
        expected = copy.deepcopy(model).cpu().double()(exact(x))
        assert_close(ours(x), expected)


def test_the_report():
    model = nn.Sequential(
        nn.Conv1d(4, 4, 3), nn.ReLU(), nn.Softmax(1), nn.Sequential(nn.Linear(7, 70), nn.Tanh())
    )
    for _ in range(2):  # the second compiles nothing
        report = polytap.report(model, random(2, 4, 9), compile=True)
        assert 'network 1 of 1, from 2 operations:\n  0: conv "0", relu' in report
        assert "aten.amax (2): a network has no such operation" in report
        assert "aten.addmm (3.0): its inner size is over" in report
        assert "aten.tanh (3.1): it would not fuse with a convolution" in report
        assert "ms compiled" in report.splitlines()[-1]
    assert model.training


def test_an_exported_model_holds_only_pytorchs_operators():
    model, x = (
        polytap.accelerate(nn.Sequential(nn.Conv1d(4, 4, 3), nn.MaxPool1d(2))),
        random(2, 4, 9),
    )
    with torch.no_grad():
        compiled(model)(x)
    targets = [str(node.target) for node in torch.export.export(model, (x,)).graph.nodes]
    assert "aten.conv1d.default" in targets
    assert not any("polytap" in target for target in targets)
