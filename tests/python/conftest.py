import pytest
import torch

from polytap import _launch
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


@pytest.fixture
def launches(monkeypatch):
    """The layers that have run on polytap's kernels."""
    seen = []

    class Spy(dict):
        """Keeps no job, so that each launch comes to add its own."""

        def __setitem__(self, key, job):
            seen.append(key[1])

    monkeypatch.setattr(_launch, "_warm_jobs", Spy())
    return seen
