"""fused_conv() and its steps, forward and backward, against the same in float64 PyTorch."""

import pytest
import torch
import torch.nn.functional as F

import polytap
from polytap import steps
from support import assert_close, check_gradients, random

ACTIVATIONS = [
    (steps.relu(), F.relu),
    (steps.leaky_relu(0.3), lambda v: F.leaky_relu(v, 0.3)),
    (steps.elu(0.7), lambda v: F.elu(v, 0.7)),
    (steps.sigmoid(), torch.sigmoid),
    (steps.tanh(), torch.tanh),
    (steps.silu(), F.silu),
    (steps.gelu(), F.gelu),
    (steps.gelu("tanh"), lambda v: F.gelu(v, approximate="tanh")),
    (steps.mish(), F.mish),
    (steps.hardswish(), F.hardswish),
    (steps.snake(1.5, -0.25), lambda v: v - torch.sin(1.5 * v) ** 2 / 4),
    (steps.clamp(max=0.5), lambda v: v.clamp(max=0.5)),
    (steps.add(2), lambda v: v + 2),
    (steps.multiply(-3), lambda v: v * -3),
]


@pytest.mark.parametrize(("step", "function"), ACTIVATIONS)
def test_each_pointwise_step_on_both_sides(step, function):
    check_gradients(
        lambda x, w: polytap.fused_conv(x, w, before=[step], then=[step], padding=1),
        lambda x, w: function(F.conv1d(function(x), w, padding=1)),
        [3 * random(2, 4, 50), random(6, 4, 3) / 3],
    )


@pytest.mark.parametrize(("step", "function"), ACTIVATIONS)
def test_values_that_are_not_finite(step, function):
    x = torch.tensor([[[torch.nan, torch.inf, -torch.inf, 1e30, -1e30]]])
    output = polytap.fused_conv(x, torch.ones(1, 1, 1), then=[step])
    torch.testing.assert_close(output, function(x.double()).float(), equal_nan=True)


def test_residual_unit_with_snake(device):
    def ours(x, w, bias, alpha):
        before = [steps.snake(alpha, 1 / alpha)]
        then = [steps.leaky_relu(alpha), steps.add(x)]
        return polytap.fused_conv(
            x, w, bias, before=before, then=then, padding="causal", dilation=2
        )

    def theirs(x, w, bias, alpha):
        snake = x + torch.sin(alpha[:, None] * x) ** 2 / alpha[:, None]
        return F.prelu(F.conv1d(F.pad(snake, (4, 0)), w, bias, dilation=2), alpha) + x

    tensors = [random(2, 8, 70), random(8, 8, 3), random(8), random(8) + 2]
    check_gradients(ours, theirs, tensors, device)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("pool", ["max_pool", "avg_pool"])
def test_instance_norm_and_pools(pool, rank):
    def ours(x, w, gain, shift):
        then = [steps.instance_norm(gain, shift, 0.1), steps.silu(), getattr(steps, pool)(3, 2)]
        return polytap.fused_conv(x, w, then=then, transposed=True, groups=2)

    def theirs(x, w, gain, shift):
        y = getattr(F, f"conv_transpose{rank}d")(x, w, groups=2)
        y = F.silu(F.instance_norm(y, weight=gain, bias=shift, eps=0.1))
        return getattr(F, f"{pool}{rank}d")(y, 3, 2)

    tensors = [random(2, 4, *[6] * rank), random(4, 3, *[2] * rank), random(6), random(6)]
    check_gradients(ours, theirs, tensors)


@pytest.mark.parametrize("mode", ["zeros", "reflect", "replicate", "circular"])
def test_crop_of_a_padded_convolution(mode):
    then = [steps.crop((2, 0), (1, 3)), steps.tanh()]
    options = {"stride": 2, "padding": (1, 2), "padding_end": 3, "padding_mode": mode}
    padded = lambda x: F.pad(x, (2, 3, 1, 3), mode.replace("zeros", "constant"))  # noqa: E731
    check_gradients(
        lambda x, w: polytap.fused_conv(x, w, then=then, **options),
        lambda x, w: F.conv2d(padded(x), w, stride=2)[..., 2:-1, :-3].tanh(),
        [random(2, 3, 12, 13), random(4, 3, 3, 2)],
    )


@pytest.mark.parametrize("kernel", [2, 7])
def test_causal_upsampling_and_its_crop(kernel):
    options = {"transposed": True, "stride": 3, "padding": "causal"}

    def theirs(x, w, bias):
        y = F.pad(F.conv_transpose1d(x, w, stride=3), (0, 3 - kernel))
        return (y + bias[:, None])[..., 1:]

    check_gradients(
        lambda *tensors: polytap.fused_conv(*tensors, then=[steps.crop(1)], **options),
        theirs,
        [random(2, 3, 9), random(3, 4, kernel), random(4)],
    )


def test_snake_with_one_tensor():
    x, w, b = random(2, 3, 9), random(4, 3, 2), random(4)
    y = F.conv1d(x.double(), w.double())
    output = polytap.fused_conv(x, w, then=[steps.snake(2, b), steps.snake(b, 0.5)])
    y = y + b[:, None] * torch.sin(2 * y) ** 2
    assert_close(output, y + 0.5 * torch.sin(b[:, None] * y) ** 2)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"then": [steps.relu]}, TypeError, "function relu"),
        ({"then": steps.relu()}, TypeError, "then must be a list"),
        ({"then": [steps.relu(), steps.crop(1)]}, ValueError, "first"),
        ({"then": [steps.crop(4, 4)]}, RuntimeError, "empty"),
        ({"then": [steps.add(random(5))]}, RuntimeError, "5x1"),
        ({"then": [steps.max_pool(2, 0)]}, RuntimeError, r"stride \(0,\)"),
        ({"then": [steps.max_pool(2)] * 2}, NotImplementedError, "one pool"),
        ({"before": [steps.group_norm(1)]}, RuntimeError, "pointwise"),
        ({"padding": "same", "padding_end": 1}, ValueError, "padding_end is 1"),
        ({"padding_mode": "mirror"}, ValueError, "mirror"),
        ({"output_padding": 1}, RuntimeError, "only a transposed"),
        ({"transposed": True, "padding": "same"}, ValueError, "same"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        polytap.fused_conv(random(2, 3, 9), random(3, 3, 2), **options)
