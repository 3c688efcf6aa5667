"""Hands tensors to the extension. Every call ends here, so each microsecond counts."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import _C
from ._frozen import frozen
from ._jobs import PLAIN, Job, Signature, prepare, tensor_name
from ._layer import Layer, Math, Operation, Sizes

_MATMUL, _FP32, _TF32 = Operation.MATMUL, Math.FP32, Math.TF32  # an enum's attributes are slow
_MOST_WARM_JOBS = 1024
_warm_jobs: dict[Hashable, Job] = {}


def _legacy_precision(backend: str, operation: str) -> str:
    switches: Any = torch.backends.cudnn if operation == "conv" else torch.backends.cuda.matmul
    return "tf32" if backend == "cuda" and switches.allow_tf32 else "ieee"


_torch: Any = torch._C
# What the fp32_precision properties return, in a tenth of their time. They came with PyTorch 2.9.
_precision = getattr(_torch, "_get_fp32_precision_getter", _legacy_precision)
# Inductor's way to a new tensor on the current device, which goes round the dispatcher.
_empty_on_cpu = _torch._dynamo.guards._empty_strided_cpu
_empty_on_gpu = _torch._dynamo.guards._empty_strided_cuda

_fingerprint: Callable[[tuple[Any, ...]], tuple[Hashable, list[int]] | None] = (
    partial(_C.fingerprint, Tensor.__dlpack_c_exchange_api__, PLAIN, Tensor.is_neg)
    if type(getattr(Tensor, "__dlpack_c_exchange_api__", None)).__name__ == "PyCapsule"
    else lambda tensors: None
)


def launch(layer: Layer, tensors: tuple[Any, ...]) -> Tensor:
    """The layer alone, unseen by autograd."""
    found = _fingerprint(tensors)
    if not found or tensors[0] is None:
        tensors = _readable(layer, tensors)
        found = _signatures(tensors), [0 if each is None else each.data_ptr() for each in tensors]
    fingerprint, addresses = found
    input = tensors[0]
    gpu = input.get_device()
    options = settings(layer, gpu >= 0)
    job = _warm_jobs.get((fingerprint, layer, options))
    if not job:
        if any(each is not None and _is_misaligned(each) for each in tensors):
            return launch(layer, _readable(layer, tensors))
        job = prepare(layer, *options, *_signatures(tensors))
        if len(_warm_jobs) >= _MOST_WARM_JOBS:
            _warm_jobs.clear()
        _warm_jobs[fingerprint, layer, options] = job
    handle, sizes, strides, dtype, workspace_bytes = job

    if gpu < 0:
        empty, stream = _empty_on_cpu, 0
    else:
        empty, stream = _empty_on_gpu, _torch._cuda_getCurrentRawStream(gpu)
    if (
        type(input) not in PLAIN
        or _torch._get_deterministic_algorithms()  # which fills new tensors
        or (gpu >= 0 and gpu != _torch._cuda_getDevice())
    ):
        empty = partial(_empty_like, input)

    output: Tensor = empty(sizes, strides, dtype)
    workspace_address = 0
    if workspace_bytes:
        # Freed on return, but the allocator reuses it only for later work on the same stream.
        workspace = empty((workspace_bytes,), (1,), torch.uint8)
        workspace_address = workspace.data_ptr()
    weight = frozen.get(addresses[1])
    packed = weight.packed_for(handle, tensors[1], stream) if weight else None
    _C.run(handle, addresses, output.data_ptr(), workspace_address, packed, stream)
    return output


def settings(layer: Layer, on_gpu: bool) -> tuple[Math, int]:
    """The arithmetic and the thread count that PyTorch's switches ask for."""
    operation = "matmul" if layer.operation is _MATMUL else "conv"
    math = _TF32 if _precision("cuda" if on_gpu else "mkldnn", operation) == "tf32" else _FP32
    return math, 0 if on_gpu else _torch.get_num_threads()


def _readable(layer: Layer, tensors: tuple[Any, ...]) -> tuple[Any, ...]:
    """The tensors, with copies for those whose memory the library cannot read as it is."""
    for position, tensor in enumerate(tensors):
        if not isinstance(tensor, Tensor) and (tensor is not None or position == 0):
            kind = None if tensor is None else type(tensor).__name__
            raise TypeError(f"{tensor_name(layer, position)} must be a Tensor, not {kind}")
    return tuple(
        each.clone() if each is not None and (_is_misaligned(each) or each.is_neg()) else each
        for each in tensors
    )


def _is_misaligned(tensor: Tensor) -> bool:
    """As when a checkpoint file is mapped at an odd offset."""
    return tensor.data_ptr() % tensor.element_size() != 0


def _signatures(tensors: tuple[Any, ...]) -> tuple[Signature | None, ...]:
    return tuple(None if each is None else Signature.of(each) for each in tensors)


def _empty_like(input: Tensor, sizes: Sizes, strides: Sizes, dtype: torch.dtype) -> Tensor:
    return input.new_empty_strided(sizes, strides, dtype=dtype)
