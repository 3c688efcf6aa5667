"""Tests that a CPU takes too long over, or too much memory for. `make test-slow` runs them."""

import os

import pytest

from support import needs_gpu

slow = pytest.mark.skipif(not os.getenv("SLOW_TESTS"), reason="slow: run `make test-slow`")
slow_on_cpu = pytest.mark.parametrize(
    "device", [pytest.param("cpu", marks=slow), pytest.param("cuda", marks=needs_gpu)]
)
