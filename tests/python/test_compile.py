"""torch.compile's back end. Most tests run the rewritten graph as it is, since Inductor is slow."""

import copy
import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import polytap
from polytap._compile import fuse
from support import (
    GRADIENT_BOUND,
    assert_close,
    check_gradients,
    conv_norm_pool,
    exact,
    needs_gpu,
    random,
)


@pytest.fixture(autouse=True)
def forget_graphs():
    torch.compiler.reset()


def rewriter(module, inputs):
    fuse(module)
    return module


def describe(layer):
    names = [step.kind.name for step in layer.before] + [layer.operation.name]
    return " ".join(names + [step.kind.name for step in layer.then]).lower()


def snake(x, alpha):
    flat = x.reshape(x.shape[0], x.shape[1], -1)
    flat = flat + (alpha + 1e-9).reciprocal() * torch.sin(alpha * flat).pow(2)
    return flat.reshape(x.shape)


def sum_of_branches(x, w, v):
    total = F.conv1d(x, w, padding=1)
    total += F.conv1d(F.leaky_relu(x, 0.1), w.flip(0), padding=1)
    return total / 2


def input_changes_meanwhile(x, w, v):
    x = x.clone()
    y = F.conv1d(x, w, padding=1)
    x[:, 0] = 5
    return y + x


def input_changes_after_its_step(x, w, v):
    y = F.relu(x)
    x.view(-1).neg_()
    return F.conv1d(y, w)


def adds_into_its_argument(x, w, v):
    x += F.conv1d(x, w, padding=1)
    return x


def activates_in_place(x, w, v):
    y = F.conv1d(F.relu(x, True), w, padding=1)
    y.tanh_()
    return y * x


def changes_shape_in_place(x, w, v):
    return F.conv1d(x, w).relu_().unsqueeze_(0)


def value_is_used_twice(x, w, v):
    y = F.conv1d(x, w)
    return y.relu() - y


def step_is_used_twice(x, w, v):
    y = x.relu()
    return F.conv1d(y, w, padding=1) + y


def swish(x, w, v):
    y = F.conv1d(x, w)
    return y * y.sigmoid()


def attention(x, w, v):
    return (x.mT @ x / 2).softmax(-1)


# Each takes a 2x4x20 input, a 4x4x3 weight and a positive vector of 4.
CASES = [
    (lambda x, w, v: F.gelu(F.conv1d(F.elu(x), w, v, 2), approximate="tanh"), "elu conv gelu_tanh"),
    (lambda x, w, v: F.mish(F.conv_transpose1d(F.silu(x), w, v, 2)), "silu conv_transpose mish"),
    (lambda x, w, v: F.relu6(2 * F.conv1d(x, w) - 1, True), "conv multiply add clamp"),
    (lambda x, w, v: F.prelu(F.dropout(F.conv1d(x, w), 0.5, False), v), "conv leaky_relu"),
    (lambda x, w, v: F.batch_norm(F.conv1d(x, w), -v, v, v, w[0, :, 0]), "conv multiply add"),
    (lambda x, w, v: F.batch_norm(F.conv1d(x, w), None, None, training=True), "conv"),
    (lambda x, w, v: F.avg_pool1d(F.instance_norm(F.conv1d(x, w)), 3), "conv group_norm avg_pool"),
    (lambda x, w, v: F.max_pool1d(F.max_pool1d(F.conv1d(x, w), 3, 2), 2), "conv max_pool"),
    (lambda x, w, v: F.max_pool1d(F.conv1d(x, w), 4, ceil_mode=True), "conv"),
    (lambda x, w, v: F.max_pool2d(F.conv1d(x, w), 2), "conv"),
    (lambda x, w, v: F.conv1d(x, w, stride=5) * v, "conv multiply"),  # along the row
    (lambda x, w, v: F.group_norm(F.conv1d(x[0], w), 2), "conv"),  # the row is the channels
    (lambda x, w, v: F.conv1d(x[:1], w, padding="same") + x, "conv"),  # the result is larger
    (lambda x, w, v: torch.add(F.conv1d(x, w, padding=1), x, alpha=2), "conv"),
    (lambda x, w, v: F.conv1d(F.pad(x.tanh(), (2, 1), "reflect"), w), "tanh conv"),
    (lambda x, w, v: F.conv1d(F.pad(x.tanh(), (2, 1), "replicate"), w, padding=1), "conv"),
    (lambda x, w, v: F.conv1d(F.pad(x.sigmoid(), (2, 0)), w, padding=1), "sigmoid conv"),
    (lambda x, w, v: F.conv1d(F.pad(x.sigmoid(), (2, 0), value=1), w), "conv"),
    (lambda x, w, v: F.conv1d(F.pad(x, (2, 0), "circular"), w)[..., 3:].relu(), "conv relu"),
    (lambda x, w, v: F.silu(F.conv1d(x, w, padding=2)[..., : x.shape[-1]]), "conv silu"),
    (lambda x, w, v: F.conv_transpose1d(x, w, v, 2)[:, :, 1:-2].relu(), "conv_transpose relu"),
    (lambda x, w, v: F.conv1d(x, w)[:, 1:].relu(), "conv"),
    (lambda x, w, v: F.conv1d(x, w)[..., ::2].relu(), "conv"),
    (lambda x, w, v: F.conv1d(x.cumsum(2).relu(), w), "conv"),
    (
        lambda x, w, v: snake(F.conv1d(snake(x, v[:, None]), w / 4, padding=1), v[:, None]) + x,
        "snake conv snake add",
    ),
    (
        lambda x, w, v: (x.mT.contiguous().mT + F.conv1d(x, w, padding=1)).mT.view(-1),
        "conv add",
    ),
    (lambda x, w, v: F.hardswish(x.mT @ x), "matmul hardswish"),
    (lambda x, w, v: F.linear(x.mT, x[0].mT, x[1, 0]).relu(), "matmul add relu"),
    (lambda x, w, v: x @ x.mT, ""),
    (lambda x, w, v: polytap.conv1d(x.relu(), w).tanh(), "relu conv tanh"),
    (lambda x, w, v: polytap.conv_norm_pool(x, w, num_groups=2).tanh(), "conv group_norm"),
    (lambda x, w, v: F.conv1d(x.double(), w.double()).float(), ""),
    (lambda x, w, v: F.conv1d(x, w, stride=2**21), ""),
    (attention, ""),
    (swish, "conv silu"),
    (sum_of_branches, "conv, leaky_relu conv add multiply"),
    (input_changes_meanwhile, "conv"),
    (input_changes_after_its_step, "conv"),
    (adds_into_its_argument, "conv"),
    (activates_in_place, "conv"),
    (changes_shape_in_place, ""),
    (value_is_used_twice, "conv"),
    (step_is_used_twice, "conv add"),
]


@pytest.mark.parametrize(("function", "expected"), CASES)
def test_what_is_fused(function, expected, launches, monkeypatch):
    tensors = [random(2, 4, 20), random(4, 4, 3), random(4) + 1.5]
    doubles = [exact(tensor) for tensor in tensors]
    output = torch.compile(function, backend=rewriter, fullgraph=True)(*tensors)
    assert ", ".join(map(describe, launches)) == expected
    monkeypatch.setattr(polytap, "conv1d", F.conv1d)
    monkeypatch.setattr(polytap, "conv_norm_pool", conv_norm_pool)
    assert_close(output, function(*doubles))
    assert_close(tensors[0], doubles[0])


def test_autocast(launches):
    x, w = (2 * random(2, 4, 20)).round(), (2 * random(4, 4, 3)).round()
    compiled = torch.compile(lambda x, w: F.conv1d(x.abs(), w).relu(), backend=rewriter)
    with torch.autocast("cpu", torch.bfloat16):
        output = compiled(x, w)
    assert output.dtype == torch.bfloat16
    assert torch.equal(exact(output), F.conv1d(exact(x).abs(), exact(w)).relu())
    assert list(map(describe, launches)) == ["conv relu"]


def test_training_with_sizes_that_vary(launches):
    def function(x, w):
        y = F.conv1d(x, w, stride=3).tanh()
        return F.avg_pool1d(F.conv_transpose1d(y, w, stride=2), 2) * w[0, 0, 0]

    graphs = []

    def backend(module, inputs):
        graphs.append(module)
        return torch._dynamo.lookup_backend("aot_eager")(rewriter(module, inputs), inputs)

    compiled = torch.compile(function, backend=backend)
    for length in (30, 31, 32):
        x, w = random(2, 4, length).requires_grad_(), random(4, 4, 3).requires_grad_()
        torch._dynamo.mark_dynamic(x, 2)
        doubles = [exact(each).requires_grad_() for each in (x, w)]
        compiled(x, w).square().sum().backward()
        function(*doubles).square().sum().backward()
        assert_close(x.grad, doubles[0].grad, GRADIENT_BOUND)
        assert_close(w.grad, doubles[1].grad, GRADIENT_BOUND)
    assert len(graphs) == 1
    assert list(map(describe, launches[:2])) == ["conv", "tanh conv_transpose avg_pool multiply"]


class FiveSteps(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(8, 16, 3), nn.GroupNorm(4, 16)
        self.scale = nn.Parameter(torch.ones(16, 1, 1))
        self.pool, self.low, self.high = nn.MaxPool2d(4), -0.25, 1.0

    def forward(self, x):
        x = self.pool(self.norm(self.conv(x)) * self.scale)
        return torch.clamp(x, self.low, self.high)


@pytest.mark.parametrize("accelerated", [False, True])
def test_five_steps_are_one_call_at_any_size(accelerated, device, launches):
    model = FiveSteps()
    for parameter in model.parameters():
        parameter.data.uniform_(-1, 1)
    reference = copy.deepcopy(model).double()
    model = polytap.accelerate(model) if accelerated else model
    compiled = torch.compile(model.to(device), backend="polytap", dynamic=True, fullgraph=True)
    # The pool leaves a remainder each time: whether it does is a guard of some PyTorch versions.
    for turn, sizes in enumerate([(2, 8, 19, 23), (3, 8, 27, 20), (5, 8, 13, 33)]):
        x = random(*sizes, device=device)
        with torch.no_grad(), torch._dynamo.config.patch(error_on_recompile=turn > 0):
            assert_close(compiled(x), reference(exact(x)))
    chain = "conv group_norm multiply add multiply max_pool clamp"
    assert list(map(describe, launches)) == [chain] * 3


def test_each_branch_ends_before_the_next_starts(launches):
    """Otherwise more tensors would be alive than in eager mode."""

    def branches(x, w):
        total = None
        for dilation in (1, 2, 3):
            y = F.conv1d(x, w, padding=dilation, dilation=dilation)
            y = F.conv1d(y, w, padding=dilation, dilation=dilation) + x
            total = y if total is None else total + y
        return total

    x, w = random(2, 4, 20), random(4, 4, 3)
    assert_close(torch.compile(branches, backend="polytap")(x, w), branches(exact(x), exact(w)))
    assert [layer.dilation[0] for layer in launches] == [1, 1, 2, 2, 3, 3]


def normed_layers(*channels):
    layers = []
    for before, after in itertools.pairwise(channels):
        norm = nn.BatchNorm2d(after)
        for tensor in (norm.weight.data, norm.bias.data, norm.running_mean):
            tensor.uniform_(-1, 1)
        norm.running_var.uniform_(0.5, 2)
        layers += [nn.Conv2d(before, after, 3, padding=1), norm]
    return nn.Sequential(*layers).eval()


class ChangesItsStatistics(nn.Sequential):
    def forward(self, x):
        x = self[1](self[0](x))
        self[3].running_var.mul_(2)
        return self[5](self[4](self[3](self[2](x))))


@torch.no_grad()
@pytest.mark.parametrize(("kind", "gathered"), [(nn.Sequential, 3), (ChangesItsStatistics, 2)])
def test_batch_norms_share_a_kernel_unless_the_graph_writes_to_them(kind, gathered):
    model, counts = kind(*normed_layers(4, 6, 5, 3)), []
    reference = copy.deepcopy(model).double()

    def counter(module, inputs):
        fuse(module)
        counts.extend(len(n.args[0]) for n in module.graph.nodes if n.target is torch._foreach_sqrt)
        return module

    compiled = torch.compile(model, backend=counter)
    for _ in range(2):
        x = random(2, 4, 7, 7)
        assert_close(compiled(x), reference(exact(x)))
        for each in (model, reference):
            each[5].running_mean.add_(1)
    assert counts == [gathered]


@needs_gpu
@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
@pytest.mark.usefixtures("both_allocators")
def test_with_inductors_kernels(mode):
    model = nn.Sequential(normed_layers(8, 6, 8), nn.ReLU6(True), nn.Softmax(1))
    reference = copy.deepcopy(model.eval()).double()
    compiled = torch.compile(model.cuda(), backend="polytap", mode=mode)
    for _ in range(4):
        x = random(2, 8, 12, 12, device="cuda")
        with torch.no_grad():
            assert_close(compiled(x), reference(exact(x)))


@needs_gpu
def test_training_with_inductors_kernels():
    def function(x, w):
        return F.max_pool1d(F.conv1d(F.conv1d(x, w).tanh(), w), 2)

    compiled = torch.compile(function, backend="polytap")
    check_gradients(compiled, function, [random(2, 8, 64), random(8, 8, 3)], "cuda")


def test_an_exported_model_holds_only_pytorchs_operators():
    model, x = polytap.accelerate(nn.Conv1d(4, 4, 3)), random(2, 4, 9)
    targets = [str(node.target) for node in torch.export.export(model, (x,)).graph.nodes]
    assert "aten.conv1d.default" in targets
