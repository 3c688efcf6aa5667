"""Gradients, against PyTorch's in float64, and the operator that tracers see."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import polytap
from polytap import _operator
from polytap._conv import conv_layer, transposed_layer
from polytap._gradients import _beats_cudnn
from polytap._layer import Layer, Operation, Step, StepKind
from support import (
    FP32_BOUND,
    GRADIENT_BOUND,
    TF32_BOUND,
    assert_close,
    check_gradients,
    exact,
    needs_gpu,
    peer,
    precision,
    random,
)

CONVOLUTIONS = [
    ("conv1d", (2, 4, 21), (6, 2, 3), {"stride": 4, "padding": 1, "dilation": 2, "groups": 2}),
    ("conv1d", (4, 9), (6, 4, 4), {"padding": "same"}),
    ("conv1d", (2, 4, 5), (6, 4, 2), {"padding": 5, "stride": 3}),
    ("conv2d", (2, 6, 9, 8), (6, 1, 3, 2), {"stride": (2, 3), "padding": (1, 0), "groups": 6}),
    ("conv3d", (1, 2, 5, 6, 7), (6, 2, 1, 2, 3), {"stride": 2}),
    ("conv_transpose1d", (4, 9), (4, 6, 4), {"stride": 3, "output_padding": 2, "padding": 1}),
    ("conv_transpose1d", (2, 4, 9), (4, 6, 2), {"dilation": 3, "output_padding": 2}),
    ("conv_transpose2d", (2, 4, 5, 6), (4, 3, 3, 2), {"stride": 2, "dilation": 2, "groups": 2}),
    ("conv_transpose3d", (1, 2, 3, 4, 5), (2, 6, 3, 3, 3), {"stride": 2, "padding": 2}),
]


def check_function(name, sizes, device="cpu", order=2, **options):
    ours, theirs = partial(getattr(polytap, name), **options), partial(peer(name), **options)
    check_gradients(ours, theirs, [random(*each) for each in sizes], device, order)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("name", "input", "weight", "options"), CONVOLUTIONS)
def test_convolutions_twice(name, input, weight, options):
    check_function(name, [input, weight, (6,)], **options)


@needs_gpu
@pytest.mark.parametrize(("name", "input", "weight", "options"), CONVOLUTIONS[::7])
def test_convolutions_twice_on_a_gpu(name, input, weight, options):
    check_function(name, [input, weight, (6,)], "cuda", **options)


@pytest.mark.parametrize(
    "sizes",
    [
        [(5, 3), (3, 7)],
        [(3,), (2, 3, 7)],
        [(2, 5, 3), (3,)],
        [(2, 5, 3), (2, 3, 7)],
        [(1, 5, 3), (2, 3, 7)],
        [(2, 5, 3), (1, 3, 7)],
        [(3,), (3,)],
        [(2, 1, 5, 3), (4, 3, 7)],
        [(2, 1, 2, 5, 3), (1, 3, 1, 3, 7)],
        [(5, 0), (0, 7)],
    ],
)
def test_matmul_twice(sizes):
    check_function("matmul", sizes)


def test_fused_chain_twice(device):
    def chain(function):
        def call(x, w, bias, gain, shift, scale):
            affine = {"norm_weight": gain, "norm_bias": shift, "scale": scale}
            return function(x, w, bias, num_groups=2, pool=2, clamp=(-0.5, 0.5), **affine)

        return call

    tensors = [random(2, 3, 10, 11), random(6, 3, 3, 3), *random(3, 6), random(6, 1, 1)]
    ours, theirs = chain(polytap.conv_norm_pool), chain(peer("conv_norm_pool"))
    check_gradients(ours, theirs, tensors, device, order=2)


@pytest.mark.parametrize("mode", ["zeros", "reflect", "replicate", "circular"])
def test_modules(mode):
    def call(library):
        module = library.nn.Conv2d(3, 4, 3, stride=2, padding=(2, 1), padding_mode=mode)
        return lambda x, w, b: torch.func.functional_call(module, {"weight": w, "bias": b}, x)

    tensors = [random(2, 3, 7, 8), random(4, 3, 3, 3), random(4)]
    check_gradients(call(polytap), call(torch), tensors, order=2)


@pytest.fixture
def networks(monkeypatch):
    """How many results each call of a network has given."""
    seen, run = [], polytap._C.run_network

    def spy(*arguments):
        seen.append(len(results := run(*arguments)))
        return results

    monkeypatch.setattr(polytap._C, "run_network", spy)
    return seen


@pytest.mark.parametrize("learners", [(0,), (1,), (2,), (0, 1, 2)])
def test_one_call_computes_the_wanted_gradients(learners, launches, networks):
    tensors = [random(2, 4, 9), random(6, 4, 3), random(6)]
    for i in learners:
        tensors[i].requires_grad_()
    polytap.conv1d(*tensors).relu_().sum().backward()
    assert [tensor.grad is not None for tensor in tensors] == [i in learners for i in range(3)]
    assert (len(launches), networks) == (1, [len(learners)])


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("name", "input", "weight", "options"), CONVOLUTIONS)
def test_convolutions_in_one_call(name, input, weight, options, networks):
    check_function(name, [(2, *input[1 - len(weight) :]), weight, (6,)], order=1, **options)
    assert networks == [3]


def test_gradients_have_their_tensors_layouts(device):
    sizes = (2, 8, 5, 6), (16, 8, 3, 3)
    x, w = (random(*each, device=device).to(memory_format=torch.channels_last) for each in sizes)
    tensors = x.requires_grad_(), w.requires_grad_()
    found = torch.autograd.grad(polytap.conv2d(*tensors).sum(), tensors)
    assert [each.stride() for each in found] == [x.stride(), w.stride()]


def test_a_matmuls_gradients_are_polytaps_on_a_cpu(launches):
    check_function("matmul", [(5, 3), (2, 3, 70)], order=1)
    assert Operation.MATMUL_WEIGHT_GRADIENT in [layer.operation for layer in launches]


@pytest.mark.parametrize(
    ("hopper", "dtype", "mode", "ours"),
    [
        (True, torch.bfloat16, "ieee", True),
        (True, torch.float32, "tf32", True),
        (True, torch.float32, "ieee", False),
        (False, torch.bfloat16, "tf32", False),
    ],
)
def test_cudnn_keeps_the_weight_gradients_that_it_is_faster_at(
    hopper, dtype, mode, ours, monkeypatch
):
    monkeypatch.setattr(polytap._gradients, "is_hopper", lambda _: hopper)
    with precision(conv=mode, matmul="ieee"):
        assert _beats_cudnn(torch.device("cuda", 0), dtype) == ours


def test_a_layer_large_enough_for_a_transform():
    check_function("conv1d", [(2, 48, 700), (48, 48, 7), (48,)], order=1, padding=3)


def gradients_on(threads, x, weight):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        output = polytap.conv2d(x, weight, padding=1, groups=x.shape[1] // weight.shape[1])
        return torch.autograd.grad(output, (x, weight), output.detach())
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("weight", [(40, 24, 3, 3), (24, 1, 3, 3)])
def test_gradients_do_not_depend_on_the_threads(weight):
    x, weight = random(3, 24, 50, 70).requires_grad_(), random(*weight).requires_grad_()
    assert all(map(torch.equal, gradients_on(1, x, weight), gradients_on(5, x, weight)))


@pytest.mark.parametrize("outputs", [2, 20])
def test_a_nan_stays_with_its_channels_weights(outputs):
    x, weight = random(2, 5, 9, 11), random(outputs, 5, 3, 3).requires_grad_()
    x[1, 3, 4, 5] = torch.nan
    polytap.conv2d(x, weight, padding=1).sum().backward()
    assert weight.grad[:, 3].isnan().all()
    assert weight.grad[:, [0, 1, 2, 4]].isfinite().all()


def test_empty_batch():
    check_function("conv1d", [(0, 4, 9), (6, 4, 3), (6,)], order=1)


def test_checkpointing():
    ours = partial(checkpoint, polytap.conv1d, use_reentrant=False)
    check_gradients(ours, torch.conv1d, [random(2, 4, 9), random(6, 4, 3)])


def test_autocast(device):
    """Small integers keep every bfloat16 sum exact."""
    tensors = [(2 * random(*sizes)).round() for sizes in [(2, 4, 16), (6, 4, 3), (6,)]]
    ours = [tensor.to(device, copy=True).requires_grad_() for tensor in tensors]
    theirs = [exact(tensor).requires_grad_() for tensor in tensors]
    with torch.autocast(device, torch.bfloat16):
        output = polytap.conv1d(*ours)
    assert output.dtype == torch.bfloat16
    output.sum().backward()
    torch.conv1d(*theirs).sum().backward()
    for tensor, wanted in zip(ours, theirs, strict=True):
        assert tensor.grad.dtype == torch.float32
        assert torch.equal(exact(tensor.grad), wanted.grad)


def test_autocast_twice(device):
    """A gradient penalty, on numbers that keep every sum exact."""
    tensors = [random(*sizes).round() for sizes in [(1, 2, 6), (2, 2, 2)]]

    def penalty_gradient(convolve, x, weight):
        with torch.autocast(device, torch.bfloat16, enabled=x.dtype == torch.float32):
            output = convolve(x.requires_grad_(), weight.requires_grad_())
        (slope,) = torch.autograd.grad(output.sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), weight)[0]

    wanted = penalty_gradient(torch.conv1d, *map(exact, tensors))
    found = penalty_gradient(polytap.conv1d, *(each.to(device) for each in tensors))
    assert wanted.any()
    assert torch.equal(exact(found), wanted)


@needs_gpu
@pytest.mark.parametrize(
    ("dtype", "math", "bound"),
    [
        (torch.float32, "ieee", FP32_BOUND),
        (torch.float32, "tf32", TF32_BOUND),
        (torch.bfloat16, "ieee", FP32_BOUND),
    ],
)
@pytest.mark.parametrize(
    ("name", "input", "weight", "options"),
    [
        ("conv_transpose1d", (7, 509, 861), (509, 255, 15), {"stride": 8, "padding": 4}),
        ("conv2d", (30, 253, 29, 27), (510, 253, 3, 3), {"stride": 2, "padding": 1}),
    ],
)
def test_weights_wide_enough_to_be_unfolded(name, input, weight, options, dtype, math, bound):
    x, weight = (random(*each, device="cuda", dtype=dtype) for each in (input, weight))
    wide = weight.double().requires_grad_()
    reference = peer(name)(x.double(), wide, **options)
    upstream = random(*reference.shape, device="cuda", dtype=dtype)
    with precision(conv=math, matmul=math):
        output = getattr(polytap, name)(x, weight.requires_grad_(), **options)
        (found,) = torch.autograd.grad(output, weight, upstream)
    assert_close(found, exact(torch.autograd.grad(reference, wide, upstream.double())[0]), bound)


@needs_gpu
@pytest.mark.usefixtures("both_allocators")
def test_a_captured_training_step_on_a_side_stream():
    x, weight = (random(*s, device="cuda").requires_grad_() for s in [(2, 8, 64), (8, 8, 3)])

    def step(convolve, x, weight):
        return torch.autograd.grad(convolve(x, weight).square().sum(), (x, weight))

    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        step(polytap.conv1d, x, weight)
    with torch.cuda.graph(graph, stream=stream):
        found = step(polytap.conv1d, x, weight)
    x.data.uniform_(-1, 1)
    graph.replay()
    wanted = step(torch.conv1d, exact(x).requires_grad_(), exact(weight).requires_grad_())
    for gradient, reference in zip(found, wanted, strict=True):
        assert_close(gradient, reference, GRADIENT_BOUND)


CHAIN = (
    Step(StepKind.GROUP_NORM, (), (0.1,), 2),
    Step(StepKind.MULTIPLY, (0,)),
    Step(StepKind.AVG_POOL, window=(2,)),
)
WEIGHT_GRADIENT = conv_layer(1, None, 2, 1, 1, 1)._replace(operation=Operation.CONV_WEIGHT_GRADIENT)
OPERATOR_CASES = [
    (conv_layer(2, None, 2, 1, 1, 1), [(2, 3, 8, 9), (4, 3, 3, 3), (4,)]),
    (transposed_layer(1, 2, 1, 1, 1, 1)._replace(then=CHAIN), [(3, 9), (3, 4, 3), None, (4,)]),
    (WEIGHT_GRADIENT, [(2, 3, 9), (4, 3, 3), None, (2, 4, 5)]),
    (Layer(Operation.MATMUL_WEIGHT_GRADIENT), [(2, 3, 7), (5, 3), None, (2, 5, 7)]),
    (Layer(Operation.MATMUL), [(2, 3, 7), (5, 3), None]),
]


@pytest.mark.parametrize(("layer", "sizes"), OPERATOR_CASES)
def test_opcheck(layer, sizes, device):
    if layer.then and torch.__version__ < "2.5":
        pytest.skip("this PyTorch cannot differentiate group_norm over symbolic channels")
    tensors = [each and random(*each, device=device).requires_grad_() for each in sizes]
    assert _operator.decode(*_operator.encode(layer)) == layer
    torch.library.opcheck(_operator.LAYER, (*tensors[:3], tensors[3:], *_operator.encode(layer)))


@pytest.mark.parametrize("input", [(2, 3, 5, 4), (1, 1, 5, 4), (2, 3, 1, 1), (2, 1, 1, 1)])
@pytest.mark.parametrize("last", [(0,), (1,), (0, 1), ()])
def test_traced_strides_are_the_real_ones(input, last):
    tensors = [random(*input), random(4, input[1], 1, 1)]
    for i in last:
        tensors[i] = tensors[i].to(memory_format=torch.channels_last)
    code = _operator.encode(conv_layer(2, None, 1, 0, 1, 1))
    for x in (tensors[0], tensors[0][0]):
        arguments = (x, tensors[1], None, [], *code)
        torch.library.opcheck(_operator.LAYER, arguments, test_utils="test_faketensor")


def vocoder_losses(prepare, device, dtype):
    """Of a generator and its discriminator, over thirty steps."""
    torch.manual_seed(1)
    normed = nn.utils.parametrizations.weight_norm
    generator = nn.Sequential(
        normed(nn.ConvTranspose1d(6, 12, 8, stride=4, padding=2)),
        nn.SiLU(),
        normed(nn.Conv1d(12, 1, 5, padding=6, dilation=3)),
        nn.Tanh(),
    )
    critic = nn.Sequential(
        nn.utils.parametrizations.spectral_norm(nn.Conv1d(1, 8, 7, stride=2)),
        nn.SiLU(),
        nn.Conv1d(8, 4, 5, stride=2, groups=4),
    )
    mel, audio = random(3, 6, 16).to(device, dtype), random(3, 1, 64).to(device, dtype)
    generator, critic = (prepare(each.to(device, dtype)) for each in (generator, critic))
    optimizers = [torch.optim.SGD(each.parameters(), 0.05, 0.9) for each in (critic, generator)]
    objectives = (
        lambda: (critic(audio) - 1).square().mean() + critic(generator(mel)).square().mean(),
        lambda: (critic(generator(mel)) - 1).square().mean() + (generator(mel) - audio).var(),
    )
    losses = []
    for optimizer, objective in 30 * list(zip(optimizers, objectives, strict=True)):
        optimizer.zero_grad()
        losses.append(objective())
        losses[-1].backward()
        optimizer.step()
    return torch.stack(losses)


def test_a_vocoders_losses_follow_pytorchs(device, launches):
    expected = vocoder_losses(lambda model: model, "cpu", torch.float64).detach()
    assert expected[-1] < 0.8 * expected[1]
    assert_close(vocoder_losses(polytap.accelerate, device, torch.float32), expected, 1e-4)
    assert launches
