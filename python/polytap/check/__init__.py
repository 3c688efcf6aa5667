"""Compiles and checks a custom kernel that is written in KernelBench's convention.

Both functions run the candidate's code, with the caller's rights. The child process that they use
turns a crash or a hang into a verdict. It is no sandbox.
"""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._process import verdict_on
from ._source import source_of

__all__ = ["compile_kernel", "run_correctness"]


def compile_kernel(kernel_code: str | Mapping[str, str], *, timeout: float = 600) -> dict[str, Any]:
    """Imports the candidate, which builds its extensions, and reports the first error.

    `kernel_code` is Python source, or the call `{"kernel_code": source}`. The verdict holds `ok`
    and `checks`.
    """
    return verdict_on(source_of(kernel_code), _positive("timeout", timeout))


def run_correctness(
    kernel_code: str | Mapping[str, str],
    reference: str | os.PathLike[str],
    *,
    device: str | None = None,
    tolerance: float = 1e-4,
    timeout: float = 600,
) -> dict[str, Any]:
    """Compares the candidate's `ModelNew` with the `Model` of the problem file `reference`.

    A right candidate is also timed. Whatever a candidate does is a verdict; a bad argument or a
    problem that does not run raises ValueError.
    """
    if not Path(reference).is_file():
        raise ValueError(f"there is no problem file {os.fspath(reference)!r}")
    problem = {
        "path": os.path.abspath(reference),
        "device": None if device is None else str(device),
        "tolerance": _positive("tolerance", tolerance),
    }
    return verdict_on(source_of(kernel_code), _positive("timeout", timeout), problem)


def _positive(name: str, value: float) -> float:
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be a positive number, not {value!r}")
    return float(value)
