"""Bad input raises, with a message that names the value."""

import pytest
import torch

import polytap
from support import check, needs_gpu, peer, random

X, W = random(2, 4, 8, 8), random(6, 4, 3, 3)
WT = W.transpose(0, 1)

REFUSED_BY_BOTH = [
    ("conv2d", (X, random(6, 5, 3, 3)), {}, RuntimeError, "4 channels.*5"),
    ("conv2d", (X, W), {"stride": 0}, RuntimeError, "stride is 0"),
    ("conv2d", (X, W), {"stride": (1, 1, 1)}, RuntimeError, r"stride of \(1, 1, 1\)"),
    ("conv2d", (X, W), {"stride": ()}, RuntimeError, r"stride of \(\)"),
    ("conv2d", (X, W), {"stride": 1.0}, TypeError, r"stride.*1\.0"),
    ("conv2d", (X, W), {"stride": True}, TypeError, "stride.*True"),
    ("conv2d", (X, W), {"stride": 2**70}, RuntimeError, str(2**70)),
    ("conv2d", (X, W), {"dilation": 0}, RuntimeError, "dilation is 0"),
    ("conv2d", (X, W), {"dilation": 4}, RuntimeError, "empty.*8.*9"),
    ("conv2d", (X, W), {"padding": -1}, RuntimeError, "padding of -1"),
    ("conv2d", (X, W), {"padding": "full"}, RuntimeError, "'full'"),
    ("conv2d", (X, W), {"padding": "same", "stride": 2}, RuntimeError, r"same.*\(2, 2\)"),
    ("conv2d", (X, W), {"groups": 0}, RuntimeError, "groups is 0"),
    ("conv2d", (X, random(6, 1, 3, 3)), {"groups": 4}, RuntimeError, "groups=4"),
    ("conv2d", (X, W, random(5)), {}, RuntimeError, "bias is 5"),
    ("conv2d", (X, W, random()), {}, RuntimeError, r"bias.*\(\)"),
    ("conv2d", (X, W, 1.5), {}, TypeError, "bias.*float"),
    ("conv2d", (X, W[0]), {"padding": "same"}, RuntimeError, r"weight.*\(4, 3, 3\)"),
    ("conv2d", (X[0, 0], W), {}, RuntimeError, r"input.*\(8, 8\)"),
    ("conv2d", (X, W[:0]), {}, RuntimeError, "no filters"),
    ("conv2d", (X[:, :, :0], W), {"padding": 2}, RuntimeError, "2x4x0x8"),
    ("conv2d", (X, W.half()), {}, RuntimeError, "weight is torch.float16.*float32"),
    ("conv2d", (None, W), {}, TypeError, "input.*None"),
    ("conv2d", (X, None), {}, TypeError, "weight.*None"),
    ("conv2d", (X.tolist(), W), {}, TypeError, "input.*list"),
    ("conv_transpose2d", (X, WT), {"output_padding": 1}, RuntimeError, "output_padding is 1"),
    ("conv_transpose2d", (X, WT), {"padding": 6}, RuntimeError, "empty.*padding 6"),
    ("conv_transpose2d", (X, WT), {"padding": "same"}, TypeError, "'same'"),
    ("matmul", (random(3, 4), random(5, 6)), {}, RuntimeError, r"\(3, 4\).*\(5, 6\)"),
    ("matmul", (random(2, 3, 4), random(3, 4, 6)), {}, RuntimeError, "2 and 3"),
    ("matmul", (random(), random(3)), {}, RuntimeError, r"a of size \(\)"),
    ("matmul", (random(3), random(3).half()), {}, RuntimeError, "float32.*float16"),
    ("matmul", (random(3), 2), {}, TypeError, "b.*int"),
    ("conv_norm_pool", (X, W), {"num_groups": 4}, RuntimeError, "4 groups.*6 channels"),
    ("conv_norm_pool", (X, W), {"num_groups": 2, "pool": 7}, RuntimeError, "7x7.*6x6"),
    ("conv_norm_pool", (X, W), {"num_groups": 2, "scale": random(5)}, RuntimeError, "5x1x1"),
    ("conv_norm_pool", (X, W), {"num_groups": 2, "norm_bias": random(5)}, RuntimeError, r"\(5,\)"),
    ("conv_norm_pool", (X, W), {"num_groups": 2, "clamp": 1}, TypeError, "clamp.*1"),
    ("conv_norm_pool", (X[:1, :, :3, :3], W), {"num_groups": 6}, ValueError, "num_groups=6"),
]


@pytest.mark.parametrize(("name", "arguments", "options", "error", "message"), REFUSED_BY_BOTH)
def test_what_pytorch_refuses(name, arguments, options, error, message):
    with pytest.raises((RuntimeError, TypeError, ValueError)):
        peer(name)(*arguments, **options)
    with pytest.raises(error, match=message):
        getattr(polytap, name)(*arguments, **options)


def test_a_warm_call_checks_types_too():
    check("conv2d", X, W, stride=2)
    with pytest.raises(TypeError, match=r"2\.0"):
        polytap.conv2d(X, W, stride=2.0)


@pytest.mark.parametrize("dtype", [torch.float64, torch.int32, torch.complex64])
def test_other_types(dtype, device):
    with pytest.raises(NotImplementedError, match=str(dtype)):
        polytap.conv2d(X.to(device, dtype), W.to(device, dtype))
    with pytest.raises(NotImplementedError, match=str(dtype)):
        polytap.matmul(X[None].to(device, dtype), X.to(device, dtype))


def test_other_devices():
    with pytest.raises(NotImplementedError, match="meta"):
        polytap.conv2d(X.to("meta"), W.to("meta"))


@pytest.mark.parametrize("other", ["meta", pytest.param("cuda:0", marks=needs_gpu)])
def test_mixed_devices(other):
    with pytest.raises(RuntimeError, match=f"weight is on {other}, but input is on cpu"):
        polytap.conv2d(X, W.to(other))
    with pytest.raises(RuntimeError, match=f"bias is on cpu, but input is on {other}"):
        polytap.conv2d(X.to(other), W.to(other), random(6))
    with pytest.raises(RuntimeError, match=other):
        polytap.conv_norm_pool(X, W, num_groups=2, scale=random(6, device=other))


def test_tensors_without_memory_of_their_own():
    with pytest.raises(RuntimeError):
        polytap.matmul(random(3, 3).to_sparse(), random(3, 3))
    with pytest.raises(RuntimeError):
        torch.vmap(polytap.matmul)(random(2, 3, 3), random(2, 3, 3))
