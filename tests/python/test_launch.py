"""The extension's way from tensors to a running job, which the deterministic mode goes round."""

import sys

import pytest
import torch

import polytap
from polytap import _C, _launch, _run
from support import check, needs_gpu, random


@pytest.fixture(autouse=True)
def as_users_have_it(strict_settings):
    torch.set_deterministic_debug_mode("default")


@pytest.fixture
def replace_hooks(monkeypatch):
    def replace(**hooks):
        monkeypatch.setattr(_run, "launch", _C.launcher(_launch.HOOKS._replace(**hooks)))

    return replace


needs_dlpack = pytest.mark.skipif(
    not _launch.HOOKS.dlpack_exchange, reason="this PyTorch has no C interface to DLPack"
)


def refuse(*arguments):
    raise ZeroDivisionError


def with_workspace(device):
    x, weight = random(3, 4, 11, 11, device=device), random(8, 4, 3, 3, device=device)
    return lambda: polytap.conv_norm_pool(x, weight, num_groups=2, pool=2)


@pytest.mark.parametrize("through_dlpack", [True, False])
def test_warm_calls_tell_similar_tensors_apart(through_dlpack, device, replace_hooks):
    if not through_dlpack:
        replace_hooks(dlpack_exchange=None)
    memory, weight = random(129, device=device), random(4, 4, 3, 3, device=device)
    x = memory[:128].view(2, 4, 4, 4)
    inputs = [x, x.mT, x[:1], x[:0], x[0], memory[1:].view_as(x), torch._neg_view(x), x.half()]
    for each in 2 * [*inputs, x.bfloat16()]:
        for bias in (None, memory[:4].to(each.dtype)):
            check("conv2d", each, weight.to(each.dtype), bias)


def test_a_tensor_subclass_gives_its_own_kind():
    class Tagged(torch.Tensor):
        pass

    assert type(check("conv1d", random(1, 2, 8).as_subclass(Tagged), random(2, 2, 3))) is Tagged


@needs_dlpack
@pytest.mark.parametrize("batch", [0, 3])
def test_a_warm_call_stays_in_c(batch, device, replace_hooks):
    x, weight = random(batch, 4, 11, 11, device=device), random(8, 4, 3, 3, device=device)
    check("conv_norm_pool", x, weight, num_groups=2, pool=2)
    replace_hooks(add_job=refuse, run_slowly=refuse, launch_slowly=refuse)
    check("conv_norm_pool", -x, weight, num_groups=2, pool=2)


@needs_dlpack
def test_an_exception_from_any_hook_reaches_the_caller(device, replace_hooks):
    own = {
        "cpu": ["cpu_conv_precision", "cpu_threads", "cpu_empty"],
        "cuda": ["gpu_conv_precision", "gpu_current", "gpu_stream", "gpu_empty", "gpu_allocate"],
    }
    for name in ["add_job", "address_of", "is_deterministic", *own[device]]:
        replace_hooks(warm_jobs={}, **{name: refuse})
        with pytest.raises(ZeroDivisionError):
            with_workspace(device)()


def test_calls_keep_no_objects(device):
    call = with_workspace(device)
    for _ in range(2000):  # until Python's lists of freed tuples are full
        call()
    before = sys.getallocatedblocks(), sys.getrefcount(None), sys.getrefcount(False)
    for _ in range(2000):
        call()
    after = sys.getallocatedblocks(), sys.getrefcount(None), sys.getrefcount(False)
    assert after == pytest.approx(before, abs=500)


@needs_gpu
def test_the_workspace_is_pytorchs_memory_and_is_given_back():
    call = with_workspace("cuda")
    call()
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    output = call()
    assert torch.cuda.max_memory_allocated() > torch.cuda.memory_allocated() > before
    del output
    assert torch.cuda.memory_allocated() == before
