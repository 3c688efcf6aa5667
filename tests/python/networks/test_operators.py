"""Each of PyTorch's operations that a network takes, traced once and run at other sizes too."""

import pytest
import torch
import torch.nn.functional as F

import polytap
from polytap import steps
from support import assert_close, exact, random

BOUND = 4e-6  # of a few operations in a row
NEW_TORCH = torch.__version__ >= "2.5"


def image(x):
    return x.unsqueeze(2) * x[:, :, :5, None]


def volume(x):
    return image(x)[..., None] + x[:, :, None, None, :3]


def padded(x):
    modes = "reflect", "replicate", "circular"
    return [F.pad(x, (2, 1), mode) for mode in modes] + [F.pad(x, (1, 2, 1, 0), value=-1.5)]


def upsampled(x, *modes):
    sizes = [size + 3 for size in x.shape[2:]]
    ways = {"scale_factor": 2}, {"scale_factor": 1.5}, {"size": sizes}
    return [F.interpolate(x, mode=mode, **way) for mode in modes for way in ways]


def in_place(x, w, v):
    y = F.conv1d(x, w, padding=1)
    same = y.view(y.shape)
    y += x
    same.tanh_()
    y.transpose(1, 2).mul_(v)
    y[..., 2:-3].relu_()
    y[:, -1] = x[:, 0]
    y[:, :2] = v[:2, None]
    return F.leaky_relu(y, 0.2, 1) + y


def own_functions(x, w, v):
    before = [steps.snake(v, 0.5)]
    then = [steps.crop(1, 2), steps.group_norm(2, v, v), steps.avg_pool(2), steps.leaky_relu(v)]
    options = {"padding": 2, "padding_mode": "reflect", "before": before, "then": then}
    return polytap.fused_conv(x, w, v, **options), polytap.matmul(w[..., 0], x)


def own_functions_in_pytorch(x, w, v):
    c = v[:, None]
    y = F.conv1d(F.pad(x + 0.5 * (c * x).sin() ** 2, (2, 2), "reflect"), w, v)[..., 1:-2]
    return F.prelu(F.avg_pool1d(F.group_norm(y, 2, v, v), 2), v), w[..., 0] @ x


# Each takes an N x 4 x L input, a 4 x 4 x 3 weight and a positive vector of 4.
CASES = {
    "conv": lambda x, w, v: (
        F.conv1d(x, w, v, 2, 3, 2),
        F.conv1d(x, w, padding="same"),
        F.conv1d(x[0], w[:, :2], groups=2),
        F.conv1d(x, w, padding=5)[..., :2],
    ),
    "conv_transpose": lambda x, w, v: (
        F.conv_transpose1d(x, w, v, 3, 1, 2, dilation=2),
        F.conv_transpose1d(x, w[:, :1], None, 2, groups=4)[..., :-2],
    ),
    "conv2d": lambda x, w, v: F.conv2d(image(x), w[:, :, None], v, (2, 1), (0, 1)),
    "conv3d": lambda x, w, v: F.conv_transpose3d(volume(x), w[..., None, None], v, 2),
    "products": lambda x, w, v: (
        F.linear(x.mT, w[..., 0], v).relu(),
        F.linear(x[0].mT, w[..., 1]),
        x.mT @ x,
        w[..., 2] @ x,
        torch.addmm(x[1], w[..., 0], x[0]),
    ),
    "activations": lambda x, w, v: [
        f(4 * x)
        for f in (F.relu, F.relu6, F.elu, F.selu, F.gelu, F.silu, F.mish, F.tanh, F.sigmoid)
    ],
    "more activations": lambda x, w, v: (
        F.hardswish(5 * x),
        F.hardsigmoid(5 * x),
        F.gelu(x, approximate="tanh"),
        F.leaky_relu(x, -2),
        F.prelu(x, v),
        F.prelu(x, v[:1]),
        F.glu(x, 1),
        F.dropout(x, 0.5, training=False) + 1,
    ),
    "arithmetic": lambda x, w, v: (
        torch.add(x, x[:1], alpha=2),
        torch.sub(v[:, None], x, alpha=0.5),
        torch.rsub(x, 3, alpha=2),
        -x / 3,
        2 / (x + 2),
        v[:, None] / (x + 2) / v[0],
        torch.addcmul(x, x, v[:, None], value=0.5),
        x * (v > 1.5)[:, None],
    ),
    "functions": lambda x, w, v: (
        *((x + 2) ** power for power in (1, 2, 3, 0.5, -0.5, -1)),
        (x + 2).rsqrt().sqrt().exp().sin(),
        x.abs().square(),
        x.clamp(-0.5, 0.25).clamp(min=-0.25).clamp_max(0.1).clamp_min(-0.2),
    ),
    "views": lambda x, w, v: (
        x.flatten(1),
        x.permute(2, 0, 1).reshape(-1, 2, 2),
        x[0].t()[3],
        x[..., -1],
        x[:, 1:, -7::2],
        x[..., : x.shape[2] // 2],
        x[:, :1].expand(-1, 3, -1).contiguous(),
        x[:, :1].squeeze(1),
        x[0, 0, 0],
    ),
    "joins": lambda x, w, v: (
        torch.cat(x.chunk(2, 1)[::-1], 1),
        torch.cat([x, *x.split([3, x.shape[2] - 3], 2)], -1),
        torch.stack(x.unbind(1), -1),
    ),
    "fills": lambda x, w, v: (
        torch.cat([x.new_zeros(x.shape[0], 4, 2), x], 2),
        torch.ones_like(x).add_(x) * torch.full(x.shape[1:], -2.5, device=x.device),
    ),
    "pads": lambda x, w, v: (*padded(x), F.pad(x, (-2, 3)), F.pad(x, (2, x.shape[2] % 3))),
    "pads of images": lambda x, w, v: F.pad(image(x), (1, 0, 2, 3), "reflect"),
    "pools": lambda x, w, v: (
        F.max_pool1d(x, 3, 2, 1, 2, ceil_mode=True),
        F.max_pool2d(x, 2),
        F.max_pool3d(volume(x), (2, 3, 1), padding=(1, 1, 0)),
        F.avg_pool1d(x, 4, 3, 2, count_include_pad=False),
        F.avg_pool2d(image(x), 3, 2, 1, ceil_mode=True),
        F.adaptive_avg_pool1d(x[0], 1),
        F.adaptive_avg_pool2d(image(x).contiguous(memory_format=torch.channels_last), 1),
    ),
    "upsamplings": lambda x, w, v: upsampled(x, "nearest", "nearest-exact", "linear"),
    "upsamplings of images": lambda x, w, v: (
        F.interpolate(image(x), scale_factor=(2, 3)),
        F.pixel_shuffle(image(x), 2),
        F.interpolate(image(x), (7, 9), mode="bilinear", align_corners=True),
    ),
    "norms": lambda x, w, v: (
        F.batch_norm(x, -v, v, w[0, :, 0], v),
        F.batch_norm(x[..., 0], -v, v),
        F.instance_norm(x, weight=v, bias=-v),
        # PyTorch 2.4 writes to the statistics even when it only reads them.
        F.instance_norm(x, v, v, use_input_stats=False) if NEW_TORCH else x,
        F.group_norm(F.conv1d(x, w), 2, v),
        F.layer_norm(x.mT, (4,), v, -v),
        F.rms_norm(x.mT, (4,), v, 1e-3),
        F.normalize(x),
        F.normalize(x, 1, 2),
        torch._weight_norm(x, v[None, :, None], 1),
    ),
    "reductions": lambda x, w, v: (
        (x + 1).sum(),
        x.mean((0, 2)),
        x.sum(1, True) * x,
        x.norm(dim=2),
    ),
    "in place": in_place,
    "own functions": own_functions,
}


@pytest.mark.parametrize("name", CASES)
def test_an_operation(name, device):
    function, w, v = CASES[name], random(4, 4, 3), random(4) + 1.5
    reference = own_functions_in_pytorch if function is own_functions else function
    ours = w.to(device), v.to(device)
    network = polytap.trace(lambda x: function(x, *ours), random(2, 4, 20, device=device))
    for sizes in ((2, 4, 20), (3, 4, 13)):
        x = random(*sizes, device=device)
        outputs, expected = network(x), reference(exact(x), exact(w), exact(v))
        assert type(outputs) is type(expected)
        if isinstance(outputs, torch.Tensor):
            outputs, expected = [outputs], [expected]
        for output, wanted in zip(outputs, expected, strict=True):
            assert_close(output, wanted, BOUND)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.cumsum(2), "aten.cumsum .*no such operation"),
        (lambda x: x**1.7, "exponent is 1.7"),
        (lambda x: x.double().relu().float(), "does not take torch.float64"),
        (lambda x: F.avg_pool2d(x, 2, divisor_override=3), "divisor_override"),
        (lambda x: F.pad(x, (-1, 2), "reflect"), "crops in reflect mode"),
        (lambda x: F.batch_norm(x, None, None, training=True), "training mode"),
        (lambda x: F.interpolate(x, scale_factor=2.01), "disagree on a factor of 2.01"),
        (lambda x: F.dropout(x), "aten.(bernoulli|native_dropout|empty_like)"),
        (lambda x: x + torch.randn(20), "aten.randn"),
        (lambda x: x.relu_(), "a write to input 0"),
        (lambda x: x if x.sum() > 0 else -x, "depends on a tensor's values"),
        (lambda x: F.conv1d(x, torch.ones(4, 4, 1), stride=2**21), "2097152"),
    ],
)
def test_a_refusal(function, message):
    with pytest.raises(NotImplementedError, match=f"{message}.*torch.compile"):
        polytap.trace(function, random(2, 4, 20))
