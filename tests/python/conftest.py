import pytest
import torch

from polytap import _gradients, _launch
from support import needs_gpu, precision


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    """A GPU compiles each new layer, so sweeps of Python's own logic use the CPU alone."""
    return request.param


@pytest.fixture(autouse=True)
def strict_settings():
    """Seeded data, full float32 accuracy, and NaN in every tensor that is not written."""
    torch.manual_seed(0)
    torch.set_deterministic_debug_mode("warn")
    with precision(conv="ieee", matmul="ieee"):
        yield
    torch.set_deterministic_debug_mode("default")


@pytest.fixture(autouse=True)
def own_weight_gradients(monkeypatch):
    """On any GPU and in any mode, and not only where they are the faster."""
    monkeypatch.setattr(_gradients, "_beats_cudnn", lambda *_: True)


@pytest.fixture
def launches(monkeypatch):
    """The layers that have run on polytap's kernels."""
    seen, prepare = [], _launch.prepare

    def spy(layer, *rest):
        seen.append(layer)
        return prepare(layer, *rest)

    monkeypatch.setattr(_launch, "prepare", spy)
    # The extension then finds no warm job, so each launch comes to prepare its own.
    _launch._warm_jobs.clear()
    monkeypatch.setattr(_launch, "_warm_jobs", {})
    return seen


@pytest.fixture(params=["default", "warn"], ids=["quick", "deterministic"])
def both_allocators(request, strict_settings):
    """Outside the deterministic mode, which is how users have it, a call never leaves C."""
    torch.set_deterministic_debug_mode(request.param)
