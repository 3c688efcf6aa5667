"""Layers, views and values that other libraries have been reported to get wrong."""

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import calls
import polytap
import workloads
from polytap import steps
from support import assert_close, check, exact, needs_gpu, random, reference

AWKWARD = workloads.read(str(Path(workloads.__file__).with_name("awkward.txt")))

# On a GPU these reach tap GEMM, the direct kernel and the depthwise kernel.
each_kernel = pytest.mark.parametrize(("channels", "groups"), [(16, 1), (3, 1), (16, 16)])


def ordinary_tensors(channels, groups, **placement):
    sizes = (2, channels, 14, 20), (channels, channels // groups, 3, 3), (channels,)
    return [random(*each, **placement) for each in sizes]


@pytest.mark.parametrize("workload", AWKWARD, ids=lambda workload: workload.name)
def test_awkward_layer(workload, device):
    tensors = workload.random_tensors(torch.float32, torch.device(device))
    ours = calls.ours(workload.layer)
    output = ours(*tensors)
    assert_close(output, calls.pytorch(workload.layer)(*map(exact, tensors)))
    assert torch.equal(output, ours(*tensors))


def with_unit_strides(tensor, stride):
    strides = [stride if n == 1 else s for n, s in zip(tensor.shape, tensor.stride(), strict=True)]
    return tensor.as_strided(tensor.shape, strides)


def at_odd_offset(tensor):
    return F.pad(tensor.flatten(), (1, 0), value=torch.nan)[1:].view_as(tensor)


def with_gaps(tensor):
    return torch.stack([tensor, torch.full_like(tensor, torch.nan)], -1)[..., 0]


VIEWS = {
    "odd offset": lambda x, w: (at_odd_offset(x), at_odd_offset(w)),
    "transposed input": lambda x, w: (x.mT, w),
    "weight with step 2": lambda x, w: (x, with_gaps(w)),
    "expanded weight": lambda x, w: (x, w[:1].expand_as(w)),
    "channels-last weight": lambda x, w: (x, w.to(memory_format=torch.channels_last)),
    "size-1 axes": lambda x, w: (
        with_unit_strides(x[:1, :, :1], 977),
        with_unit_strides(w[:, :, :1], 0),
    ),
}


@pytest.mark.parametrize(("channels", "groups"), [(16, 1), (16, 16)])
@pytest.mark.parametrize("view", VIEWS)
def test_view(view, channels, groups, device):
    """The depthwise weight has one channel, which makes its layout ambiguous."""
    x, weight, bias = ordinary_tensors(channels, groups, device=device)
    check("conv2d", *VIEWS[view](x, weight), bias, groups=groups)


def assert_same_where_not_finite(output, wanted):
    finite = wanted.isfinite()
    assert 0 < finite.sum() < finite.numel()
    assert torch.equal(output.isfinite().cpu(), finite)
    assert_close(output.cpu()[finite], wanted[finite])


@each_kernel
def test_an_infinity_stays_inside_its_own_windows(channels, groups, device):
    x, weight, bias = ordinary_tensors(channels, groups, device=device)
    x[0, 0, 0, 0] = x[0, 1, 6, -1] = torch.inf
    x[1, -1, -1, -1] = -torch.inf
    output = polytap.conv2d(x, weight, bias, groups=groups)
    assert_same_where_not_finite(output, reference("conv2d", x, weight, bias, groups=groups))


@each_kernel
@pytest.mark.parametrize("pool", ["max_pool", "avg_pool"])
def test_nan_passes_through_relu_pools_and_clamp(pool, channels, groups, device):
    x, weight, bias = ordinary_tensors(channels, groups, device=device)
    x[0, 0, 0, 0] = x[0, 1, 7, 7] = x[1, -1, -1, -1] = torch.nan  # first and last in a window
    then = [steps.relu(), getattr(steps, pool)(2), steps.clamp(0.25, 100)]
    output = polytap.fused_conv(x, weight, bias, then=then, groups=groups)
    sums = reference("conv2d", x, weight, bias, groups=groups)
    wanted = getattr(F, f"{pool}2d")(sums.relu(), 2).clamp(0.25, 100)
    assert_same_where_not_finite(output, wanted)
    assert not output.isinf().any()


@each_kernel
def test_a_window_of_minus_infinity_gives_minus_infinity(channels, groups, device):
    """In bfloat16, since `fp32` mode's correction product may turn an infinity into NaN."""
    x, weight, bias = ordinary_tensors(channels, groups, device=device, dtype=torch.bfloat16)
    x[0, 0, 3:9, 5:11] = bias[-1] = -torch.inf
    tensors = x, weight.abs() + 0.125, bias
    output = polytap.fused_conv(*tensors, then=[steps.max_pool(2)], groups=groups)
    wanted = F.max_pool2d(reference("conv2d", *tensors, groups=groups), 2)
    assert_same_where_not_finite(output, wanted)
    assert torch.equal(output.isneginf().cpu(), wanted.isneginf())


@needs_gpu
def test_streams_share_a_job_but_not_its_workspace():
    options = {"num_groups": 2, "pool": 2}
    weight = random(16, 16, 3, 3, device="cuda")
    inputs = [random(2, 16, 66, 66, device="cuda") * (1 + i) for i in range(4)]
    streams, outputs = [torch.cuda.Stream() for _ in inputs], []
    polytap.conv_norm_pool(inputs[0], weight, **options)
    torch.cuda._sleep(50_000_000)  # holds all the streams back, so that they start together
    for x, stream in zip(inputs, streams, strict=True):
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            outputs.append([polytap.conv_norm_pool(x, weight, **options) for _ in range(20)])
    torch.cuda.synchronize()
    for x, repeats in zip(inputs, outputs, strict=True):
        assert_close(repeats[0], reference("conv_norm_pool", x, weight, **options))
        assert all(torch.equal(output, repeats[0]) for output in repeats)
