"""Hands tensors to the extension. Every call ends here, so each microsecond counts."""

from typing import Any

import torch
from torch import Tensor

from . import _C
from ._jobs import prepare, tensor_name
from ._layer import Layer, Math, Operation

_MATMUL, _FP32, _TF32 = Operation.MATMUL, Math.FP32, Math.TF32  # an enum's attributes are slow


def _legacy_precision(backend: str, operation: str) -> str:
    switches: Any = torch.backends.cudnn if operation == "conv" else torch.backends.cuda.matmul
    return "tf32" if backend == "cuda" and switches.allow_tf32 else "ieee"


# What the fp32_precision properties return, in a tenth of their time. They came with PyTorch 2.9.
_precision = getattr(torch._C, "_get_fp32_precision_getter", _legacy_precision)


def launch(layer: Layer, tensors: tuple[Any, ...]) -> Tensor:
    """The layer alone, unseen by autograd."""
    signatures: list[tuple[Any, ...] | None] = []
    addresses = []
    for tensor in tensors:
        if tensor is None:
            signatures.append(None)
            addresses.append(0)
            continue
        try:
            address = tensor.data_ptr()
        except AttributeError:
            name = tensor_name(layer, len(addresses))
            raise TypeError(f"{name} must be a Tensor, not {type(tensor).__name__}") from None
        # Its memory holds the values' negatives, or is a checkpoint file mapped at an odd offset.
        if tensor.is_neg() or (address & 3 and address % tensor.element_size()):
            return launch(layer, tuple(t.clone() if t is tensor else t for t in tensors))
        signatures.append(
            (tensor.shape, tensor.stride(), tensor.dtype, tensor.device, address & 15)
        )
        addresses.append(address)

    input = tensors[0]
    gpu = -1 if input is None else input.get_device()
    math, threads = settings(layer, gpu >= 0)
    handle, sizes, strides, workspace_bytes = prepare(layer, math, threads, *signatures)

    output: Tensor = input.new_empty_strided(sizes, strides)
    workspace_address = 0
    if workspace_bytes:
        # Freed on return, but the allocator reuses it only for later work on the same stream.
        workspace = input.new_empty_strided((workspace_bytes,), (1,), dtype=torch.uint8)
        workspace_address = workspace.data_ptr()
    stream = 0 if gpu < 0 else torch._C._cuda_getCurrentRawStream(gpu)
    _C.run(handle, addresses, output.data_ptr(), workspace_address, stream)
    return output


def settings(layer: Layer, on_gpu: bool) -> tuple[Math, int]:
    """The arithmetic and the thread count that PyTorch's switches ask for."""
    operation = "matmul" if layer.operation is _MATMUL else "conv"
    math = _TF32 if _precision("cuda" if on_gpu else "mkldnn", operation) == "tf32" else _FP32
    return math, 0 if on_gpu else torch.get_num_threads()
