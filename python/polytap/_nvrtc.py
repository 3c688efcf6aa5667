"""Finds the kernel compiler that PyTorch's wheels bring, so that no CUDA toolkit is needed.

The command's launcher runs this file alone, so it imports neither PyTorch nor the package.
"""

import ctypes
import functools
import importlib.util
import os
import sys
from pathlib import Path


def find(*majors: str) -> Path | None:
    """NVRTC of one of these major versions: the one beside PyTorch, or else any on the path."""
    torch = importlib.util.find_spec("torch")
    beside_torch = [str(Path(torch.origin).parents[1])] if torch and torch.origin else []
    candidates = (
        Path(root, "nvidia", package, "lib", f"libnvrtc.so.{major}")
        for root in (*beside_torch, *sys.path)
        for major in majors
        for package in (f"cu{major}", "cuda_nvrtc")
    )
    return next(filter(Path.is_file, candidates), None)


@functools.cache
def preload(cuda_version: str | None) -> None:
    """The library opens NVRTC by name, which finds a copy that is already loaded first."""
    if os.environ.get("POLYTAP_LIBNVRTC") or not cuda_version:
        return
    # PyTorch's own suits the driver. But a build for CUDA 11 brings one that is too old, and of
    # the others 12 asks less of the driver.
    major = cuda_version.split(".")[0]
    if compiler := (int(major) >= 12 and find(major)) or find("12") or find("13"):
        ctypes.CDLL(str(compiler))
