"""PyTorch's modes: autograd, autocast, tracing, TF32 and the thread count."""

import sys
from pathlib import Path

import pytest
import torch
from torch.autograd import forward_ad

import polytap
from polytap import _launch
from polytap._layer import Layer, Math, Operation
from support import (
    TF32_BOUND,
    assert_close,
    check,
    needs_gpu,
    output_of,
    precision,
    random,
    reference,
)


@pytest.fixture
def requests(monkeypatch):
    """The (math, threads) that each call asks the library for."""
    seen, prepare = [], _launch.prepare

    def spy(layer, math, threads, *signatures):
        seen.append((math, threads))
        return prepare(layer, math, threads, *signatures)

    monkeypatch.setattr(_launch, "prepare", spy)
    _launch._warm_jobs.clear()
    return seen


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_forward_mode_raises():
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="gradient"):
        polytap.matmul(forward_ad.make_dual(random(3, 4), random(3, 4)), random(4, 5))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_forward_mode_raises_under_torch_compile_too():
    compiled = torch.compile(lambda a, b: polytap.matmul(a, b), backend="eager")
    a, b = random(3, 4), random(4, 5)
    assert_close(compiled(a, b), reference("matmul", a, b))
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="gradient"):
        compiled(forward_ad.make_dual(a, a), b)


def test_inference_mode():
    with torch.inference_mode():
        check("conv1d", random(2, 4, 9), random(6, 4, 3).requires_grad_())


def test_autocast(device):
    x, weight = random(2, 4, 64, device=device), random(6, 4, 3, device=device)
    with torch.autocast(device, torch.bfloat16):
        output = polytap.conv1d(x.half(), weight)
    assert output.dtype == torch.bfloat16
    assert_close(output, reference("conv1d", x.half().bfloat16(), weight.bfloat16()))


def test_torch_compile_traces_it():
    module = polytap.nn.Conv1d(4, 6, 3)
    compiled = torch.compile(
        lambda x: polytap.matmul(x[0, 0, :6], module(2 * x)), backend="eager", fullgraph=True
    )
    for length in (9, 12):
        x = random(2, 4, length)
        with torch.no_grad():
            output = compiled(x)
        sums = reference("conv1d", 2 * x, module.weight, module.bias)
        assert_close(output, reference("matmul", x[0, 0, :6], sums))


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_jit_trace_of_a_function_raises():
    with pytest.raises(NotImplementedError, match="trace"):
        torch.jit._trace.trace(lambda x, w: polytap.conv1d(x, w), (random(4, 9), random(6, 4, 3)))


@needs_gpu
def test_each_tf32_switch_governs_its_own_operation(requests):
    x, weight = random(2, 16, 301, device="cuda"), random(24, 16, 3, device="cuda")
    a, b = random(130, 32, device="cuda"), random(32, 203, device="cuda")
    with precision(conv="tf32", matmul="ieee"):
        check("conv1d", x, weight, bound=TF32_BOUND)
        check("matmul", a, b)
    with precision(conv="ieee", matmul="tf32"):
        check("conv1d", x, weight)
        check("matmul", a, b, bound=TF32_BOUND)
    assert [math for math, _ in requests] == [Math.TF32, Math.FP32, Math.FP32, Math.TF32]


def test_what_turns_tf32_off(monkeypatch):
    layer = Layer(Operation.CONV)
    with precision(conv="tf32", matmul="ieee"):
        assert _launch.settings(layer, on_gpu=True) == (Math.TF32, 0)
        with torch.backends.cudnn.flags(enabled=False):
            assert _launch.settings(layer, on_gpu=True) == (Math.FP32, 0)
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    with precision(conv="tf32", matmul="tf32"):
        assert _launch.settings(layer, on_gpu=True) == (Math.FP32, 0)
        assert _launch.settings(Layer(Operation.MATMUL), on_gpu=True) == (Math.FP32, 0)


@needs_gpu
@pytest.mark.usefixtures("both_allocators")
def test_without_cudnn_a_convolution_follows_the_matmul_switch(requests, monkeypatch):
    x, weight = random(2, 16, 301, device="cuda"), random(24, 16, 3, device="cuda")
    with precision(conv="tf32", matmul="ieee"):
        check("conv1d", x, weight, bound=TF32_BOUND)
        monkeypatch.setattr(torch.backends.cudnn, "enabled", False)
        check("conv1d", x, weight)
    assert [math for math, _ in requests] == [Math.TF32, Math.FP32]


@needs_gpu
def test_nvidia_tf32_override():
    code = """
import torch
from support import check, random
torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
check("conv1d", random(2, 16, 301, device="cuda"), random(24, 16, 3, device="cuda"))
check("matmul", random(130, 32, device="cuda"), random(32, 203, device="cuda"))
"""
    output_of(sys.executable, "-c", code, cwd=Path(__file__).parent, NVIDIA_TF32_OVERRIDE="0")


def test_cpu_follows_its_own_switches_and_thread_count(requests):
    before = torch.get_num_threads()
    try:
        with precision(conv="tf32", matmul="tf32"):
            for threads in (1, 3):
                torch.set_num_threads(threads)
                check("conv1d", random(2, 4, 64), random(6, 4, 3))
    finally:
        torch.set_num_threads(before)
    assert requests == [(Math.FP32, 1), (Math.FP32, 3)]
