"""Threads, streams, graphs, the cache of jobs and the loading of libraries."""

import contextlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import polytap
from polytap import _launch, _nvrtc
from polytap._jobs import prepare
from support import assert_close, check, needs_gpu, random, reference

CHAIN = {"num_groups": 2, "pool": 2, "clamp": (-0.25, 1.0)}


def chain_tensors(device):
    return random(3, 4, 11, 11, device=device), random(8, 4, 3, 3, device=device)


def forget_jobs():
    prepare.cache_clear()
    _launch._warm_jobs.clear()


def in_new_process(code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.usefixtures("both_allocators")
def test_fresh_threads_share_jobs_and_get_the_same_bits(device):
    tensors = chain_tensors(device)
    forget_jobs()
    with ThreadPoolExecutor(8) as threads:
        outputs = list(threads.map(lambda _: polytap.conv_norm_pool(*tensors, **CHAIN), range(64)))
    assert_close(outputs[0], reference("conv_norm_pool", *tensors, **CHAIN))
    assert all(torch.equal(output, outputs[0]) for output in outputs)


def test_jobs_are_reused_and_bounded():
    weight, limit = random(2, 2, 3), prepare.cache_info().maxsize
    forget_jobs()
    for stride in (1, (1,), [1]):
        check("conv1d", random(1, 2, 8), weight, stride=stride)
    assert prepare.cache_info().misses == 1
    for length in range(3, limit + 100):
        polytap.conv1d(random(1, 2, length), weight)
    assert prepare.cache_info().currsize == limit
    assert len(_launch._warm_jobs) <= limit


@needs_gpu
@pytest.mark.usefixtures("both_allocators")
def test_runs_on_the_current_stream():
    x, weight = chain_tensors("cuda")
    late = torch.zeros_like(x)
    polytap.conv_norm_pool(late, weight, **CHAIN)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)  # on any other stream, the call would overtake the copy
        late.copy_(x)
        output = polytap.conv_norm_pool(late, weight, **CHAIN)
    torch.cuda.synchronize()
    assert_close(output, reference("conv_norm_pool", x, weight, **CHAIN))


@contextlib.contextmanager
def as_current_context(green):
    green.set_context()
    try:
        yield
    finally:
        green.pop_context()


@needs_gpu
@pytest.mark.filterwarnings("ignore::FutureWarning")  # newer PyTorch prefers the stream
@pytest.mark.usefixtures("both_allocators")
@pytest.mark.parametrize(
    "enter",
    [as_current_context, lambda green: torch.cuda.stream(green.Stream())],
    ids=["current", "stream"],
)
def test_runs_in_a_green_context(enter):
    contexts = pytest.importorskip("torch.cuda.green_contexts")
    green = contexts.GreenContext.create(num_sms=16, device_id=0)
    # These weights take more than the 48 KB of shared memory that a kernel has by default.
    x, weight = random(4, 64, 60, 60, device="cuda"), random(64, 64, 3, 3, device="cuda")
    late = torch.zeros_like(x)
    polytap.conv_norm_pool(late, weight, **CHAIN)
    for _ in range(2):  # the first time round, an allocation may wait for the copy
        late.zero_()
        torch.cuda.synchronize()
        with enter(green):
            torch.cuda._sleep(200_000_000)  # in another context, the call would overtake the copy
            late.copy_(x)
            output = polytap.conv_norm_pool(late, weight, **CHAIN)
            torch.cuda.current_stream().synchronize()
        torch.cuda.synchronize()
        assert_close(output, reference("conv_norm_pool", x, weight, **CHAIN))


@needs_gpu
@pytest.mark.usefixtures("both_allocators")
def test_cuda_graph_replays_even_after_its_job_is_gone():
    x, weight = chain_tensors("cuda")
    polytap.conv_norm_pool(x, weight, **CHAIN)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = polytap.conv_norm_pool(x, weight, **CHAIN)
    forget_jobs()
    for _ in range(2):
        x.uniform_(-1, 1)
        weight.uniform_(-1, 1)
        graph.replay()
        assert_close(output, reference("conv_norm_pool", x, weight, **CHAIN))


@needs_gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="no second CUDA device")
@pytest.mark.usefixtures("both_allocators")
def test_runs_on_the_tensors_device_not_the_current_one():
    check("conv_norm_pool", *chain_tensors("cuda:1"), **CHAIN)
    assert torch.cuda.current_device() == 0


def test_import_and_cpu_calls_leave_cuda_alone():
    initialised = in_new_process("""
import ctypes, torch, polytap
polytap.matmul(torch.ones(2, 2), torch.ones(2, 2))
try:
    driver = ctypes.CDLL("libcuda.so.1")
except OSError:
    print(False)
else:
    print(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)
""")
    assert initialised == "False\n"


@pytest.mark.parametrize(
    ("cuda", "installed", "chosen"),
    [
        ("11.8", [11], None),
        ("11.8", [11, 13], 13),
        ("11.8", [11, 12, 13], 12),
        ("12.8", [12, 13], 12),
        ("13.0", [12, 13], 13),
        ("13.0", [12], 12),
    ],
)
def test_which_nvrtc_is_loaded(cuda, installed, chosen, tmp_path, monkeypatch):
    paths = {
        major: tmp_path / "nvidia" / wheel / "lib" / f"libnvrtc.so.{major}"
        for major, wheel in ((11, "cuda_nvrtc"), (12, "cuda_nvrtc"), (13, "cu13"))
    }
    for major in installed:
        paths[major].parent.mkdir(parents=True, exist_ok=True)
        paths[major].touch()
    loaded = []
    monkeypatch.delenv("POLYTAP_LIBNVRTC", raising=False)
    monkeypatch.setattr(torch.__spec__, "origin", str(tmp_path / "torch/__init__.py"))
    monkeypatch.setattr(sys, "path", [])
    monkeypatch.setattr(_nvrtc.ctypes, "CDLL", loaded.append)
    _nvrtc.preload.__wrapped__(cuda)
    assert loaded == ([str(paths[chosen])] if chosen else [])


@pytest.mark.skipif(not torch.version.cuda, reason="this PyTorch has no CUDA")
def test_nvrtc_can_be_opened_by_name():
    major = torch.version.cuda.split(".")[0]
    loaded = in_new_process(f"""
import ctypes, polytap._nvrtc
polytap._nvrtc.preload("{major}")
ctypes.CDLL("libnvrtc.so.{major}")
print(open("/proc/self/maps").read())
""")
    assert f"libnvrtc.so.{major}" in loaded
