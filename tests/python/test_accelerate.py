"""accelerate(), restore() and report()."""

import copy
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrizations, parametrize

import polytap
from polytap import _survey
from support import assert_close, exact, needs_gpu, random, reference


class OwnForward(nn.Conv1d):
    def forward(self, x):
        return -torch.conv1d(x, self.weight, self.bias)


def small_model():
    return nn.Sequential(
        nn.Conv1d(3, 8, 4, padding="same", padding_mode="reflect"),
        nn.BatchNorm1d(8),
        nn.Dropout(0.5),
        nn.ConvTranspose1d(8, 4, 4, stride=2),
        OwnForward(4, 2, 3),
    )


def row(table, name):
    return next(line for line in table.splitlines() if line.startswith(f"{name} "))


@pytest.fixture
def transposed_is_slower(monkeypatch):
    monkeypatch.setattr(_survey, "_race", lambda call: (2, 1) if call.layer.operation else (1, 3))


def test_same_model_on_our_kernels_and_back(launches, device):
    model, x = small_model().eval().to(device), random(2, 3, 40, device=device)
    expected = copy.deepcopy(model).cpu().double()(exact(x))
    state, text, kinds = model.state_dict(keep_vars=True), repr(model), list(map(type, model))
    assert polytap.accelerate(polytap.accelerate(model)) is model
    assert_close(model(x), expected)
    assert len(launches) == 2
    assert repr(model) == text
    assert list(map(id, model.state_dict(keep_vars=True).values())) == list(map(id, state.values()))
    assert polytap.restore(model) is model
    assert list(map(type, model)) == kinds


def test_hooks_copies_pickles_and_output_size(launches):
    module, x = nn.ConvTranspose2d(3, 4, 3, stride=2), random(2, 3, 5, 5)
    expected = copy.deepcopy(module).double()(exact(x), output_size=(12, 11))
    polytap.accelerate(module, x, output_size=(12, 11))
    polytap.accelerate(module)
    twins = [copy.deepcopy(module), pickle.loads(pickle.dumps(module))]
    launches.clear()
    for twin in twins:
        assert_close(twin(x, output_size=(12, 11)), expected)
    assert len(launches) == 2
    polytap.restore(module).register_forward_hook(lambda _, __, y: -y)
    assert_close(polytap.accelerate(module)(x, (12, 11)), -expected)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("norm", [nn.utils.weight_norm, parametrizations.weight_norm])
@pytest.mark.parametrize("kind", [nn.Conv1d, nn.ConvTranspose1d])
def test_weight_norm(norm, kind, launches):
    module, x = polytap.accelerate(norm(kind(3, 4, 3))), random(2, 3, 9)
    for parameter in module.parameters():
        parameter.data.uniform_(-2, 2)
    plain = norm(kind(3, 4, 3))
    plain.load_state_dict(module.state_dict())
    assert_close(module(x), plain.double()(exact(x)))
    assert len(launches) == 1


def test_parametrized_copies_are_independent(launches):
    module, x = parametrizations.weight_norm(nn.Conv1d(3, 4, 3)), random(2, 3, 9)
    twin = polytap.accelerate(copy.deepcopy(module))
    expected = module.double()(exact(x))
    assert not launches
    assert_close(parametrize.remove_parametrizations(twin, "weight")(x), expected)
    assert len(launches) == 1
    assert type(polytap.restore(twin)) is nn.Conv1d


class Causal(nn.Conv3d):
    """As the layers of Wan's autoencoder, which are given the frames that came before."""

    def forward(self, x, earlier=None):
        x = x if earlier is None else torch.cat([earlier, x], 2)
        return super().forward(F.pad(x, (1, 1, 1, 1, 2 if earlier is None else 1, 0)))


class Standardized(nn.Conv1d):
    def _conv_forward(self, x, weight, bias):
        return super()._conv_forward(x, weight - weight.mean((1, 2), keepdim=True), bias)


class Trimming:
    def forward(self, x):
        return super().forward(x)[..., :-2]


class Trimmed(Trimming, nn.ConvTranspose1d):
    pass


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        (Causal, [(2, 3, 4, 5, 6)]),
        (Causal, [(2, 3, 4, 5, 6), (2, 3, 1, 5, 6)]),
        (Standardized, [(2, 3, 9)]),
        (Trimmed, [(2, 3, 9)]),
    ],
)
def test_a_subclass_that_ends_in_torch_nns_convolution(kind, sizes, launches):
    module, inputs = kind(3, 4, 3), [random(*each) for each in sizes]
    expected, text = copy.deepcopy(module).double()(*map(exact, inputs)), repr(module)
    assert float(row(polytap.report(module, *inputs), "total").split()[1]) > 0
    assert type(module) is kind
    polytap.accelerate(module)
    launches.clear()
    for twin in (module, copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert isinstance(twin, kind)
        assert repr(twin) == text
        assert_close(twin(*inputs), expected)
        assert type(polytap.restore(twin)) is kind
    assert len(launches) == 3


def test_a_lazy_module(launches):
    module, x = polytap.accelerate(nn.LazyConv1d(4, 3)), random(2, 3, 9)
    for _ in range(2):
        assert_close(module(x), reference("conv1d", x, module.weight, module.bias))
    assert len(launches) == 2
    assert type(polytap.restore(module)) is nn.Conv1d


def test_subclasses_that_would_notice_keep_their_class():
    registry = []

    class Registering(nn.Conv1d):
        def __init_subclass__(cls):
            registry.append(cls)

    class Recursing(nn.Conv1d):
        def forward(self, x):
            return super(type(self), self).forward(x)

    class RecursingToo(nn.Conv1d):
        def forward(self, x):
            return super(self.__class__, self).forward(x)

    for kind in (Registering, Recursing, RecursingToo):
        module = polytap.accelerate(kind(3, 4, 3))
        assert type(module) is kind
        assert "cannot be subclassed safely" in polytap.report(module, random(2, 3, 9))
    assert not registry


@pytest.mark.parametrize("kind", [nn.Conv1d, nn.ConvTranspose1d, Standardized, Trimmed])
def test_a_forward_wrapped_as_offloading_hooks_do(kind, launches):
    module, x = kind(3, 4, 3), random(2, 3, 9)
    expected = -copy.deepcopy(module).double()(exact(x))
    old = polytap.accelerate(module).forward
    module.forward = lambda x: -old(x)
    assert float(row(polytap.report(module, x), "total").split()[1]) > 0
    launches.clear()
    assert_close(module(x), expected)
    assert_close(polytap.restore(module)(x), expected)
    assert len(launches) == 1
    assert_close(polytap.accelerate(module)(x), expected)
    assert len(launches) == 2


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_what_polytap_cannot_take_goes_to_pytorch(launches):
    module, x = polytap.accelerate(nn.Conv1d(3, 4, 3)), random(2, 3, 9)
    expected = torch.conv1d(exact(x), exact(module.weight), exact(module.bias))
    assert_close(torch.vmap(module)(x), expected)
    assert_close(torch.fx.symbolic_trace(module)(x), expected)
    assert_close(torch.jit._trace.trace(module, x, check_trace=False)(x), expected)
    assert torch.equal(module.double()(exact(x)), expected)
    assert "does not take torch.float64" in polytap.report(module, exact(x))
    assert module.to("meta", torch.float32)(x.to("meta")).shape == expected.shape
    assert "not on meta" in polytap.report(module, x.to("meta"))
    assert not launches


def test_a_layer_past_a_limit_goes_to_pytorch():
    module, x = polytap.accelerate(nn.Conv1d(1, 1, 2, stride=2**30)), random(1, 1, 4)
    expected = reference("conv1d", x[..., :2], module.weight, module.bias)
    assert_close(module(x), expected)
    assert_close(torch.compile(nn.Sequential(module), backend="eager")(x), expected)
    assert "past the limit" in polytap.report(module, x)


@pytest.mark.usefixtures("transposed_is_slower")
def test_examples_leave_slower_layers_and_the_models_state_alone(launches):
    model, x = small_model(), random(2, 3, 40)
    state, seed = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    polytap.accelerate(model, x)
    assert all(module.training and not module._forward_hooks for module in model.modules())
    assert torch.equal(torch.get_rng_state(), seed)
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    model(x)
    assert len(launches) == 1
    assert type(model[3]) is nn.ConvTranspose1d


@pytest.mark.usefixtures("transposed_is_slower")
def test_report_says_who_and_why():
    model, x = small_model(), random(2, 3, 40)
    table = polytap.report(model, x)
    assert row(table, 0).split()[-5:] == ["1000.000", "3000.000", "3.00", "polytap", "faster"]
    assert row(table, 3).endswith("PyTorch  PyTorch is faster")
    assert row(table, 4).endswith("PyTorch  its forward does not end in torch.nn's")
    assert row(table, "total").split()[1:4] == ["2000.000", "4000.000", "2.00"]
    assert row(table, "total").endswith("leaves out 1 of these 3 layers, and the rest of the model")
    assert type(model[0]) is nn.Conv1d
    assert "polytap  slower" in row(polytap.report(polytap.accelerate(model), x), 3)


def test_report_times_real_calls(device):
    model, x = small_model().to(device), random(2, 3, 40, device=device)
    assert float(row(polytap.report(model, x), "total").split()[1]) > 0


def test_not_a_module():
    with pytest.raises(TypeError, match="function"):
        polytap.accelerate(lambda x: x)


@needs_gpu
def test_cuda_graph_of_an_accelerated_model():
    model, x = small_model().eval(), random(2, 3, 40, device="cuda")
    expected = copy.deepcopy(model).double()
    polytap.accelerate(model.cuda())
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        model(x)
        with torch.cuda.graph(graph):
            output = model(x)
    x.uniform_(-1, 1)
    graph.replay()
    assert_close(output, expected(exact(x)))
