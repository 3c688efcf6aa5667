import contextlib
import os
import subprocess
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import polytap

needs_gpu = pytest.mark.gpu

FP32_BOUND = 2e-6
TF32_BOUND = 5e-4
GRADIENT_BOUND = 1e-5  # a gradient has been through several float32 sums, ATen's among them


@contextlib.contextmanager
def precision(conv, matmul):
    """Parts of PyTorch still read allow_tf32, which raises if only fp32_precision has been set."""
    switches = torch.backends.cudnn, torch.backends.cuda.matmul
    before = [switch.allow_tf32 for switch in switches]
    switches[0].allow_tf32, switches[1].allow_tf32 = conv == "tf32", matmul == "tf32"
    try:
        yield
    finally:
        switches[0].allow_tf32, switches[1].allow_tf32 = before


def output_of(*command, cwd=None, **settings):
    """What a command prints, with these added to its environment. It must succeed."""
    environment = os.environ | settings
    finished = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def build_standin(folder):
    """Returns the folder that has the stand-in's libraries."""
    output_of("cmake", "-S", Path(__file__).parents[2], "-B", folder, "-DPOLYTAP_TESTS=ON")
    output_of("cmake", "--build", folder, "--target", "standin_nvrtc", "standin_cuda")
    return folder / "tests/standin"


def random(*sizes, device="cpu", dtype=torch.float32):
    return (torch.rand(sizes) * 2 - 1).to(device, dtype)


def exact(value):
    return value.detach().cpu().double() if isinstance(value, torch.Tensor) else value


def assert_close(output, reference, bound=FP32_BOUND):
    """A 16-bit output may also be rounded, once."""
    assert output.shape == reference.shape
    allowed = bound * reference.norm()
    if output.dtype != torch.float32:
        allowed = 2 * allowed + (reference.to(output.dtype).double() - reference).norm()
    assert (exact(output) - reference).norm() <= allowed


def conv_norm_pool(
    x,
    weight,
    bias=None,
    *,
    num_groups,
    norm_weight=None,
    norm_bias=None,
    eps=1e-5,
    scale=None,
    pool=None,
    clamp=None,
    **options,
):
    rank = weight.dim() - 2
    y = getattr(F, f"conv{rank}d")(x, weight, bias, **options)
    y = F.group_norm(y, num_groups, eps=eps)

    def by_channel(value):
        return value.view(-1, *[1] * rank) if torch.as_tensor(value).dim() == 1 else value

    if norm_weight is not None:
        y = y * by_channel(norm_weight)
    if norm_bias is not None:
        y = y + by_channel(norm_bias)
    if scale is not None:
        y = y * by_channel(scale)
    if pool is not None:
        y = getattr(F, f"max_pool{rank}d")(y, pool)
    return y if clamp is None else y.clamp(*clamp)


def peer(name):
    return {"matmul": torch.matmul, "conv_norm_pool": conv_norm_pool}.get(name) or getattr(F, name)


def reference(name, *arguments, **options):
    """PyTorch's answer, in float64 on the CPU."""
    return peer(name)(*map(exact, arguments), **{k: exact(v) for k, v in options.items()})


def check(name, *arguments, bound=FP32_BOUND, **options):
    """Calls polytap's function of that name, and returns its result if it is PyTorch's."""
    output = getattr(polytap, name)(*arguments, **options)
    assert (output.dtype, output.device) == (arguments[0].dtype, arguments[0].device)
    assert_close(output, reference(name, *arguments, **options), bound)
    return output


def check_gradients(ours, theirs, tensors, device="cpu", order=1):
    """Compares the outputs, and their gradients up to `order`, with `theirs` in float64."""

    def derivatives(function, leaves):
        generator = torch.Generator().manual_seed(1)
        found = last = [function(*[leaf.requires_grad_() for leaf in leaves])]
        for level in range(1, order + 1):
            weights = [torch.randn(y.shape, generator=generator).to(y) for y in last]
            loss = sum((y * y * w).sum() for y, w in zip(last, weights, strict=True))
            last = torch.autograd.grad(loss, leaves, create_graph=level < order)
            found = [*found, *last]
        return found

    outputs = derivatives(ours, [tensor.detach().to(device) for tensor in tensors])
    references = derivatives(theirs, [exact(tensor) for tensor in tensors])
    assert_close(outputs[0], references[0])
    for output, wanted in zip(outputs[1:], references[1:], strict=True):
        assert_close(output, wanted, GRADIENT_BOUND)
