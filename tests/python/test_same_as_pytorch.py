"""An accelerated module does what it did before, however PyTorch is patched, moded or fed."""

import copy
import itertools
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import forward_ad
from torch.autograd.functional import hessian, jacobian
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import polytap
from support import GRADIENT_BOUND, assert_close, exact, random

pytestmark = pytest.mark.filterwarnings("error:polytap left", "ignore:.*torch.jit.script")

LAYERS = {
    "conv": lambda: nn.Conv2d(3, 4, 3, stride=2, padding=1),
    "reflect": lambda: nn.Conv2d(3, 4, 3, padding=(1, 2), padding_mode="reflect"),
    "transposed": lambda: nn.ConvTranspose2d(3, 4, 3, stride=2, padding=1),
}


@pytest.fixture(params=LAYERS)
def module(request):
    return LAYERS[request.param]()


def assert_same(module, use, bound=GRADIENT_BOUND, device="cpu"):
    """use(module, x) gives a tensor or several: the same when accelerated as it does in float64."""
    x = random(2, 3, 5, 6)
    wanted = use(copy.deepcopy(module).double(), exact(x))
    found = use(polytap.accelerate(copy.deepcopy(module).to(device)), x.to(device))
    if isinstance(wanted, torch.Tensor):
        found, wanted = [found], [wanted]
    for ours, theirs in zip(found, wanted, strict=True):
        assert_close(ours, theirs.detach(), bound)


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager")


# ---- Patches ----


def seamless(self, x, weight, bias):
    return F.conv2d(F.pad(x, (1, 1, 1, 1), "circular"), weight, bias, self.stride)


def negated(function):
    return lambda *arguments, **options: -function(*arguments, **options)


PATCHES = {
    "_conv_forward": (nn.Conv2d, "_conv_forward", seamless),
    "forward": (nn.Conv2d, "forward", negated(nn.Conv2d.forward)),
    "transposed forward": (nn.ConvTranspose2d, "forward", negated(nn.ConvTranspose2d.forward)),
    "_output_padding": (nn.ConvTranspose2d, "_output_padding", lambda *_: [1, 0]),
    "F.conv2d": (F, "conv2d", negated(F.conv2d)),
    "F.conv_transpose2d": (F, "conv_transpose2d", negated(F.conv_transpose2d)),
    "F.pad": (F, "pad", negated(F.pad)),
}


@pytest.mark.parametrize("patch", PATCHES)
def test_a_patch_is_obeyed_while_it_lasts(module, patch, launches):
    def use(module, x):
        with mock.patch.object(*PATCHES[patch]):
            patched = module(x)
        launches.clear()
        return patched, module(x)

    assert_same(module, use)
    assert len(launches) == 1


def test_report_names_the_patch():
    with mock.patch.object(*PATCHES["_conv_forward"]):
        table = polytap.report(LAYERS["conv"](), random(2, 3, 5, 6))
    assert "torch.nn.Conv2d._conv_forward has been replaced" in table


@pytest.mark.skipif(torch.__version__.startswith("2.5."), reason="Dynamo misses the patch itself")
def test_a_patch_is_obeyed_under_torch_compile():
    def use(module, x):
        module = compiled(nn.Sequential(module))
        plain = module(x)
        with mock.patch.object(*PATCHES["_conv_forward"]):
            return plain, module(x)

    assert_same(LAYERS["conv"](), use)


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("conv", {"padding_mode": "constant"}),
        ("conv", {"padding_mode": "circular"}),
        ("conv", {"padding_mode": "circular", "padding": (0, 0)}),
        ("conv", {"padding": 2, "stride": [1, 3], "dilation": (2,)}),
        ("conv", {"padding": "same", "stride": 1}),
        ("conv", {"kernel_size": (1,), "transposed": True, "output_padding": (1, 1)}),
        ("reflect", {"padding": "valid"}),
        ("reflect", {"_reversed_padding_repeated_twice": [0, 1, 2, 3]}),
        ("transposed", {"output_padding": (1, 0), "padding": (0, 2), "transposed": False}),
    ],
    ids=str,
)
def test_attributes_set_afterwards(name, attributes, launches):
    def use(module, x):
        before = module(x)
        vars(module).update(attributes)
        with torch.no_grad():
            without_gradients = module(x)
        return before, without_gradients, module(x)

    assert_same(LAYERS[name](), use)
    assert len(launches) == 3


@pytest.mark.parametrize("amounts", [[1, 2], [1, -1, -1, 2], [0, 0, 1, 1, 0, 0]], ids=str)
def test_padding_that_only_f_pad_takes(amounts):
    module = LAYERS["conv"]()
    module.padding_mode, module._reversed_padding_repeated_twice = "constant", amounts
    assert_same(module, lambda module, x: module(x))


@pytest.mark.parametrize(
    "attributes", [{"padding_mode": "wrap"}, {"groups": 2}, {"stride": 0}, {"stride": 1.5}], ids=str
)
def test_a_bad_call_raises_pytorchs_own_error(attributes):
    module, x = LAYERS["conv"](), random(2, 3, 5, 6)
    vars(module).update(attributes)
    with pytest.raises((RuntimeError, TypeError)) as theirs:
        module(x)
    with pytest.raises(theirs.type) as ours:
        polytap.accelerate(module)(x)
    assert str(ours.value) == str(theirs.value)


# ---- Modes ----


class RoundedWeights(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        if function in (torch.conv2d, torch.conv_transpose2d):
            arguments = arguments[0], (arguments[1] * 8).round() / 8, *arguments[2:]
        return function(*arguments, **options or {})


class NegatedConvolutions(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        return -result if function is torch.ops.aten.convolution.default else result


@pytest.mark.parametrize("mode", [RoundedWeights, NegatedConvolutions])
def test_a_mode_sees_the_convolution(module, mode):
    def use(module, x):
        with mode():
            return module(x)

    assert_same(module, use)


@pytest.mark.skipif(torch.__version__ < "2.6", reason="Dynamo ignores a TorchFunctionMode")
def test_a_mode_sees_the_convolution_under_torch_compile():
    def use(module, x):
        module = compiled(nn.Sequential(module))
        plain = module(x)
        with RoundedWeights():
            return plain, module(x)

    assert_same(LAYERS["conv"](), use)


def test_flop_counter():
    module = polytap.accelerate(nn.Conv1d(2, 2, 3))
    with FlopCounterMode(display=False) as counter:
        module(random(1, 2, 5))
    assert counter.get_total_flops() == 72


def test_a_default_device_is_no_obstacle(module, launches):
    with torch.device("cpu"):
        assert_same(module, lambda module, x: module(x))
    assert len(launches) == 1


def with_tangent(module, x):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(module(forward_ad.make_dual(x, x.cos()))))


def test_forward_mode(module):
    assert_same(module, with_tangent)


def test_forward_mode_under_torch_compile():
    def around(module, x):
        module = torch.compile(nn.Sequential(module), backend="eager")
        return module(x), *with_tangent(module, x)

    torch.compiler.reset()
    assert_same(LAYERS["conv"](), around)
    assert_same(LAYERS["conv"](), torch.compile(with_tangent, backend="eager"))


@pytest.mark.skipif(torch.__version__ < "2.5", reason="Dynamo cannot vmap any module")
def test_vmap_under_torch_compile():
    def use(module, x):
        return torch.compile(torch.vmap(lambda x: module(x)), backend="eager")(x)

    torch.compiler.reset()
    assert_same(LAYERS["conv"](), use)


# ---- Tensors without plain memory ----


def gradient_penalty(module, x):
    """The derivative of sign() is a ZeroTensor."""
    y = module(x.requires_grad_())
    (of_x,) = torch.autograd.grad(F.l1_loss(y, torch.zeros_like(y)), x, create_graph=True)
    return torch.autograd.grad(of_x.square().sum(), [x, module.weight])


def gradient_from(make):
    def use(module, x):
        y = module(x.requires_grad_())
        return torch.autograd.grad(y, [x, *module.parameters()], make(y.detach()))

    return use


def zero_tensor(like):
    return torch._efficientzerotensor(like.shape, dtype=like.dtype, device=like.device)


def dual_gradient(module, x):
    y = module(x.requires_grad_())
    with forward_ad.dual_level():
        gradient = forward_ad.make_dual(y.detach(), y.detach().cos())
        return tuple(forward_ad.unpack_dual(torch.autograd.grad(y, x, gradient)[0]))


def vmap_of_backward(module, x):
    y = module(x.requires_grad_())
    gradients = torch.stack([y, y.cos()]).detach()
    return torch.vmap(lambda each: torch.autograd.grad(y, [x, module.weight], each))(gradients)


class Tagged(torch.Tensor):
    pass


USES = {
    "gradient penalty": gradient_penalty,
    "zero input": lambda module, x: module(zero_tensor(x)),
    "zero gradient": gradient_from(zero_tensor),
    "negated input": lambda module, x: module(torch._neg_view(x)),
    "negated gradient": gradient_from(torch._neg_view),
    "subclass input": lambda module, x: module(x.as_subclass(Tagged)),
    "subclass gradient": gradient_from(lambda y: y.as_subclass(Tagged)),
    "dual gradient": dual_gradient,
    "vmap of backward": vmap_of_backward,
    "jacobian": lambda module, x: jacobian(module, x, vectorize=True),
    "forward jacobian": lambda module, x: jacobian(
        module, x, vectorize=True, strategy="forward-mode"
    ),
    "hessian": lambda module, x: hessian(lambda x: module(x).sin().sum(), x[0], vectorize=True),
    "jacrev": lambda module, x: torch.func.jacrev(module)(x),
    "functionalize": lambda module, x: torch.func.functionalize(module)(x),
}


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("use", USES)
def test_tensors_without_plain_memory(module, use, device):
    assert_same(module, USES[use], device=device)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this PyTorch has no oneDNN")
def test_a_onednn_tensor():
    module, x = LAYERS["conv"](), random(2, 3, 5, 6)
    wanted = copy.deepcopy(module).double()(exact(x))
    assert_close(polytap.accelerate(module)(x.to_mkldnn()).to_dense(), wanted)


# ---- What autograd keeps ----


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("mode", ["circular", "zeros"])
def test_what_pytorch_does_not_keep_may_be_overwritten(mode):
    def use(module, x):
        copied = x.requires_grad_().clone()
        y = module(copied)
        copied.zero_()  # PyTorch keeps a padded copy
        with torch.no_grad():
            module.bias.zero_()
        return torch.autograd.grad(y.square().sum(), [x, *module.parameters()])

    assert_same(nn.Conv2d(3, 4, 2, padding="same", padding_mode=mode), use)


def test_a_checkpoint_computed_again_by_pytorch(module):
    def use(module, x):
        y = checkpoint(module, x.requires_grad_(), use_reentrant=False)
        with FlopCounterMode(display=False):
            y.square().sum().backward()
        return x.grad, module.weight.grad, module.bias.grad

    assert_same(module, use)


# ---- Memory format ----


def layout(tensor):
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


@pytest.mark.parametrize("kind", [nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d])
def test_the_output_is_laid_out_as_pytorchs(kind, device):
    rank = int(kind.__name__[-2])
    variants = [{}, {"groups": 4}, {"dilation": 2}, {"in_channels": 1}, {"kernel_size": 1}]
    if "Transpose" not in kind.__name__:
        variants += [{"padding": 1, "padding_mode": mode} for mode in ("reflect", "circular")]
    batches = [(), (1,), (2,)] if device == "cpu" else [(2,)]  # a GPU compiles each layer
    for options, batch, channels_last in itertools.product(variants, batches, ("input", "weight")):
        theirs = kind(**{"in_channels": 4, "out_channels": 4, "kernel_size": 3} | options).to(
            device
        )
        x = random(*batch, *[6] * rank, theirs.in_channels, device=device).movedim(-1, len(batch))
        if channels_last == "weight":
            x = x.contiguous()
            theirs.to(memory_format=torch.channels_last if rank == 2 else torch.channels_last_3d)
        with torch.no_grad():
            output = polytap.accelerate(copy.deepcopy(theirs))(x)
            assert layout(output) == layout(theirs(x)), (options, batch, channels_last)
        assert_close(output, theirs.cpu().double()(exact(x)))


@pytest.mark.parametrize("wrap", [lambda function: function, compiled], ids=["eager", "compiled"])
def test_a_view_of_a_volume_with_one_channel(wrap):
    module, x = nn.Conv3d(1, 4, 3), random(1, 6, 6, 6, 1).movedim(-1, 1)
    wanted = copy.deepcopy(module).double()(exact(x)).view(-1)
    polytap.accelerate(module)
    assert_close(wrap(lambda x: module(x).view(-1))(x), wanted)
