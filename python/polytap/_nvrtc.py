"""Finds the kernel compiler that PyTorch's wheels bring, so that no CUDA toolkit is needed."""

import ctypes
import functools
import os
import sys
from pathlib import Path

import torch


@functools.cache
def preload() -> None:
    """The library opens NVRTC by name, which finds a copy that is already loaded first."""
    if os.environ.get("POLYTAP_LIBNVRTC") or not torch.version.cuda:
        return
    major = torch.version.cuda.split(".")[0]
    for root in (str(Path(torch.__file__).parents[1]), *sys.path):
        for package in (f"cu{major}", "cuda_nvrtc"):
            compiler = Path(root, "nvidia", package, "lib", f"libnvrtc.so.{major}")
            if compiler.is_file():
                ctypes.CDLL(str(compiler))
                return
