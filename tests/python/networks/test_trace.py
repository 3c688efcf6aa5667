import copy
import math
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from compiling import count, kernels
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils.parametrizations import weight_norm

import polytap
from polytap import _trace
from slow import slow
from support import TF32_BOUND, assert_close, exact, needs_gpu, output_of, precision, random


def vocoder(device="cpu"):
    return nn.Sequential(
        nn.Conv1d(4, 8, 3, padding=1),
        nn.LeakyReLU(0.1, inplace=True),
        weight_norm(nn.ConvTranspose1d(8, 4, 4, stride=2)),
        nn.Tanh(),
        nn.Conv1d(4, 2, 3),
    ).to(device)


def in_float64(model):
    reference = copy.deepcopy(model).cpu().double()
    return lambda *tensors: reference(*map(exact, tensors)).detach()


@pytest.mark.usefixtures("both_allocators")
def test_one_trace_serves_every_length_and_keeps_its_own_parameters(device):
    model = vocoder(device)
    reference, network = in_float64(model), polytap.trace(model, random(2, 4, 9, device=device))
    for parameter in model.parameters():
        parameter.data.zero_()
    for length in (*range(2, 40), 9):
        x = random(3, 4, length + 1, device=device)[..., 1:]
        assert_close(network(x), reference(x))
    assert len(network._traces) == 1
    for x in (random(1, 4, 1), random(4, 7), random(0, 4, 5), random(2, 7, 4).mT):
        assert_close(network(x.to(device)), reference(x))


def test_a_function_keeps_the_tensors_that_it_first_read():
    w = random(4, 4, 3)
    network, before = polytap.trace(lambda x: F.conv1d(x, w.flip(2)), random(2, 4, 9)), exact(w)
    w.zero_()
    for x in (random(2, 4, 9), random(1, 4, 5)):
        assert_close(network(x), F.conv1d(exact(x), before.flip(2)))


def test_the_older_weight_norm_and_an_accelerated_model():
    model, x = nn.Sequential(nn.Conv1d(4, 4, 3), polytap.nn.Conv1d(4, 2, 3)), random(2, 4, 9)
    with pytest.warns(FutureWarning):
        nn.utils.weight_norm(model[0])
    model[0].weight_g.data.mul_(-2)  # which `weight` follows only at the next call
    network = polytap.trace(polytap.accelerate(model), x)
    first = torch._weight_norm(exact(model[0].weight_v), exact(model[0].weight_g), 0)
    y = F.conv1d(exact(x), first, exact(model[0].bias))
    assert_close(network(x), F.conv1d(y, exact(model[1].weight), exact(model[1].bias)))


def test_explain():
    network = polytap.trace(vocoder(), random(2, 4, 9))
    assert 'conv_transpose "2"' in network.explain()
    assert kernels(network.explain()) == ["conv leaky_relu", "conv_transpose tanh", "conv"]
    assert count(network.explain(random(2, 4, 900)), "workspace") >= 2 * 8 * 900 * 4


def by_branch(x):
    return x.relu() if x.shape[2] % 2 else x.tanh() * 2


def by_number(x):
    return x / math.sqrt(x.shape[2]) + len(x)


def by_tensors(x):
    """As transformers' Mimi and EnCodec pad."""
    stride = torch.tensor(4)
    frames = torch.ceil((x.shape[2] - stride) / stride).to(torch.int64) + 1
    return F.pad(x, (2, frames * stride - x.shape[2]))


def by_real_sizes(x):
    return x * {8: 1, 9: 2, 12: 3, 16: 4, 13: 5}[x.shape[2]]


@pytest.mark.parametrize(
    ("function", "traces"), [(by_branch, 2), (by_number, 5), (by_tensors, 2), (by_real_sizes, 5)]
)
def test_a_size_that_a_trace_cannot_vouch_for_is_traced_again(function, traces):
    network = polytap.trace(function, random(2, 3, 8))
    for length in (9, 12, 16, 13, 8):
        x = random(2, 3, length)
        assert_close(network(x), function(exact(x)))
    assert len(network._traces) == traces


@pytest.mark.parametrize(
    "measure",
    [lambda n: n * 0.4, lambda n: n / 2.5, lambda n: (n / 4) ** 1.5, lambda n: 2**n / 256],
    ids=["product", "quotient", "power", "exponent"],
)
def test_a_branch_on_a_size_in_floating_point(measure):
    def function(x):
        return x.relu() if measure(x.shape[2]) > 4.5 else x.tanh()

    network = polytap.trace(function, random(2, 3, 8))
    for length in (9, 16, 5, 13):
        x = random(2, 3, length)
        assert_close(network(x), function(exact(x)))


def test_tracing_again_and_again_is_not_silent(monkeypatch):
    monkeypatch.setattr(_trace, "_MOST_TRACES", 2)
    network = polytap.trace(by_number, random(2, 3, 8))
    network(random(2, 3, 9))
    with pytest.warns(UserWarning, match="traced this model 2 times"):
        network(random(2, 3, 10))
    assert len(network._traces) == 2


def test_arguments_and_results_of_any_structure():
    def function(pair, unused, *, scale, bias=None):
        y = pair[0] * pair[1] * scale
        return {"y": y if bias is None else y + bias, "rest": [y, y.view(y.shape), None, len(y)]}

    a, b = random(2, 3), random(1, 3)
    network = polytap.trace(function, (a, b), a, scale=2)
    for keywords in ({"scale": 2}, {"scale": 0.5}, {"bias": b, "scale": 2}):
        result = network((a, b), b, **keywords)
        expected = function((exact(a), exact(b)), b, **{k: exact(v) for k, v in keywords.items()})
        assert_close(result["y"], expected["y"])
        first, second, *rest = result["rest"]
        assert (first is result["y"]) == ("bias" not in keywords)
        assert first is not second
        assert torch.equal(first, second)
        assert rest == [None, 2]


def test_an_axis_may_come_to_broadcast():
    def function(a, b):
        return a + F.avg_pool1d(b, 4)

    network = polytap.trace(function, random(2, 3, 5), random(2, 3, 20))
    for a, b in (((2, 3, 5), (2, 3, 4)), ((2, 3, 5), (1, 3, 20)), ((2, 3, 6), (2, 3, 24))):
        a, b = random(*a), random(*b)
        assert_close(network(a, b), function(exact(a), exact(b)))


def test_the_output_has_pytorchs_layout(device):
    model = nn.Sequential(nn.Conv2d(4, 6, 3), nn.ReLU()).to(device)
    network = polytap.trace(model, random(2, 4, 8, 9, device=device))
    for layout in (torch.channels_last, torch.contiguous_format):
        x = random(2, 4, 8, 9, device=device).contiguous(memory_format=layout)
        assert network(x).stride() == model(x).stride()
        assert_close(network(x), in_float64(model)(x))


def test_autocast_is_as_it_was_when_traced(device):
    model, x = nn.Conv1d(4, 4, 3, bias=False), (2 * random(2, 4, 9)).round()
    model.weight.data = (2 * random(4, 4, 3)).round()
    with torch.autocast(device, torch.bfloat16):
        network = polytap.trace(model.to(device), x.to(device))
    for each in (x, x[:1]):
        output = network(each.to(device))
        assert output.dtype == torch.bfloat16
        assert torch.equal(exact(output), in_float64(model)(each))


def test_in_inference_mode_and_from_threads(device):
    model = vocoder(device)
    inputs = [random(1 + i % 2, 4, 5 + i, device=device) for i in range(24)]
    with torch.inference_mode():
        network = polytap.trace(model, inputs[0].clone())
    with ThreadPoolExecutor(4) as pool:
        for x, output in zip(inputs, pool.map(network, inputs), strict=True):
            assert_close(output, in_float64(model)(x))


def test_inside_a_compiled_function(recwarn):
    network, x = polytap.trace(torch.relu, random(3)), random(5)
    outer = torch.compile(lambda x: network(-x).cos(), backend="eager")
    assert_close(outer(x), (-exact(x)).relu().cos())
    assert not [each for each in recwarn if "Dynamo" in str(each.message)]


def test_inputs_whose_memory_does_not_hold_their_values():
    network, x = polytap.trace(lambda x: x + 1, random(6)), random(6)
    assert_close(network(x._neg_view()), 1 - exact(x))
    odd = torch.frombuffer(bytearray(b"\0" + x.numpy().tobytes()), dtype=x.dtype, offset=1)
    assert_close(network(odd), exact(x) + 1)


class Counts(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        return x * self.calls.add_(1)


class Remembers(nn.Module):
    last = 0

    def forward(self, x):
        y, self.last = x + self.last, x
        return y


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Softmax(1), r'aten._softmax in module "1.0".*torch.compile'),
        (nn.BatchNorm1d(4), r'module "1.0".*training mode'),
        (Counts(), r'aten.add_ in module "1.0": it changes the model\'s state'),
        (Remembers(), r'assignment to "last" in module "1.0"'),
    ],
)
def test_a_refusal_names_the_module_and_leaves_the_model_alone(module, message):
    model = nn.Sequential(nn.Conv1d(4, 4, 3), nn.Sequential(module))
    state = copy.deepcopy(model.state_dict())
    with pytest.raises(NotImplementedError, match=message):
        polytap.trace(model, random(2, 4, 9))
    torch.testing.assert_close(model.state_dict(), state)


def test_bad_calls():
    network, x = polytap.trace(vocoder(), random(2, 4, 9)), random(2, 4, 9)
    with pytest.raises(RuntimeError, match="channel"):
        network(random(2, 5, 9))
    with pytest.raises(RuntimeError, match=r"[Hh]alf|float16"):
        network(x.half())
    with pytest.raises(NotImplementedError, match=r"input 0 is torch.int64"):
        network(x.long())
    with pytest.raises(NotImplementedError, match="not on meta"):
        network(x.to("meta"))
    with pytest.raises(TypeError, match="not a ndarray"):
        network(x.numpy())
    with pytest.raises(TypeError, match="at least one tensor"):
        polytap.trace(vocoder())
    with pytest.raises(TypeError, match="cannot be saved"):
        pickle.dumps(network)
    with pytest.raises(NotImplementedError, match="forward-mode"), forward_ad.dual_level():
        network(forward_ad.make_dual(x, x))
    with pytest.raises(RuntimeError, match="requires a gradient"):
        network(x.requires_grad_())


@slow
def test_it_needs_no_compiler():
    program = """if True:
        import sys, torch, polytap
        assert "sympy" not in sys.modules
        x = torch.ones(2, 1, 5)
        print(polytap.trace(lambda x: torch.conv1d(x, torch.ones(1, 1, 2)), x)(x).sum().item())
        assert "torch._inductor.compile_fx" not in sys.modules"""
    assert output_of(sys.executable, "-c", program, PATH="", CXX="false") == "16.0\n"


@needs_gpu
def test_each_call_follows_the_tf32_switch():
    model, x = nn.Conv1d(64, 64, 3).cuda(), random(4, 64, 4096, device="cuda")
    network, expected = polytap.trace(model, x), in_float64(model)(x)
    with precision(conv="tf32", matmul="ieee"):
        rounded = network(x)
    assert_close(rounded, expected, TF32_BOUND)
    assert_close(network(x), expected)
    assert not torch.equal(rounded, network(x))


@needs_gpu
@pytest.mark.usefixtures("both_allocators")
def test_on_streams_and_in_the_callers_cuda_graph():
    model, x = vocoder("cuda"), random(2, 4, 300, device="cuda")
    network, reference = polytap.trace(model, x), in_float64(model)
    for stream in (torch.cuda.Stream(), torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for scale in range(1, 7):  # enough for the job to replay a graph of its own
                assert_close(network(x * scale), reference(x * scale))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        output = network(x)
    x.neg_()
    graph.replay()
    assert_close(output, reference(x))


def test_a_callers_cache_does_not_decide_the_layout_of_a_join(device):
    def function(x, cache, first, second):
        return F.conv2d(torch.cat([cache, F.conv2d(x, first)], 2), second)

    sizes = (1, 4, 9, 8), (1, 32, 2, 8), (32, 4, 1, 1), (16, 32, 3, 3)
    tensors = [random(*each, device=device) for each in sizes]
    net = polytap.trace(function, *tensors)
    assert_close(net(*tensors), function(*map(exact, tensors)))
    assert "1x32x11x8 float32 channels-last to" in net.explain()
