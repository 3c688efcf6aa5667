"""What the extension's launch() calls, since it does not link against PyTorch."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import _transforms
from ._frozen import FrozenWeight
from ._jobs import PLAIN, Job
from ._layer import Layer, Sizes

Tensors = tuple[Any, ...]  # (input, weight, bias, *operands)
JobKey = tuple[bytes, Layer, str, int]  # the tensors' fingerprint, the layer, precision and threads
_Empty = Callable[[Sizes, Sizes, torch.dtype], Tensor]


def _legacy_precision(backend: str, operation: str) -> str:
    switches: Any = torch.backends.cudnn if operation == "conv" else torch.backends.cuda.matmul
    return "tf32" if backend == "cuda" and switches.allow_tf32 else "ieee"


_torch: Any = torch._C
# What the fp32_precision properties return, in a tenth of their time. They came with PyTorch 2.9.
precision = getattr(_torch, "_get_fp32_precision_getter", _legacy_precision)


def gpu_conv_precision() -> str:
    """Without cuDNN, PyTorch convolves by matrix products, which follow their own switch."""
    name: str = precision("cuda", "conv" if _torch._get_cudnn_enabled() else "matmul")
    return name


def cpu_conv_precision() -> str:
    """PyTorch's name for it, or "fma" for the mode that has no transforms."""
    name: str = precision("mkldnn", "conv") if _transforms.allowed else "fma"
    return name


def _if_built(name: str) -> Any:
    """A PyTorch without CUDA lacks these, and has no tensor that needs them."""
    return getattr(_torch, name, None)


class Hooks(NamedTuple):
    """launch.c reads the fields by position."""

    warm_jobs: dict[JobKey, Job]
    frozen: dict[int, FrozenWeight]
    add_job: Callable[[JobKey, Tensors], Job | None]
    run_slowly: Callable[[Job, Tensors], Tensor]
    launch_slowly: Callable[[Layer, Tensors], Tensor]

    # An older PyTorch has no such interface, and all its calls go the slow way.
    dlpack_exchange: object = getattr(Tensor, "__dlpack_c_exchange_api__", None)
    plain_types: tuple[type, ...] = PLAIN
    is_negated: Callable[[Tensor], bool] = Tensor.is_neg
    address_of: Callable[[Tensor], int] = Tensor.data_ptr
    is_deterministic: Callable[[], bool] = _torch._get_deterministic_algorithms

    cpu_conv_precision: Callable[[], str] = cpu_conv_precision
    cpu_matmul_precision: Callable[[], str] = partial(precision, "mkldnn", "matmul")
    cpu_threads: Callable[[], int] = torch.get_num_threads
    # Inductor's way to a new tensor on the current device, which goes round the dispatcher.
    cpu_empty: _Empty = _torch._dynamo.guards._empty_strided_cpu

    gpu_conv_precision: Callable[[], str] = gpu_conv_precision
    gpu_matmul_precision: Callable[[], str] = partial(precision, "cuda", "matmul")
    gpu_current: Callable[[], int] = _if_built("_cuda_getDevice")
    gpu_stream: Callable[[int], int] = _if_built("_cuda_getCurrentRawStream")
    gpu_empty: _Empty = _torch._dynamo.guards._empty_strided_cuda
    # What torch.cuda.caching_allocator_alloc calls: a workspace needs no tensor round it.
    gpu_allocate: Callable[[int, int], int] = _if_built("_cuda_cudaCachingAllocator_raw_alloc")
    gpu_free: Callable[[int], None] = _if_built("_cuda_cudaCachingAllocator_raw_delete")
