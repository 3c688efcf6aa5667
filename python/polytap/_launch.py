"""Hands tensors to the extension. Its launch() does the usual call, and comes here for the rest."""

import os
from collections.abc import Callable

import torch
from torch import Tensor

from . import _C
from ._frozen import frozen
from ._hooks import Hooks, JobKey, Tensors
from ._jobs import Job, Signature, prepare, tensor_name
from ._layer import MATMULS, Layer, Math

_MOST_WARM_JOBS = 1024
_warm_jobs: dict[JobKey, Job] = {}


def settings(layer: Layer, on_gpu: bool) -> tuple[Math, int]:
    """The arithmetic and the thread count that PyTorch's switches ask for."""
    is_matmul = layer.operation in MATMULS
    if on_gpu:
        ask = HOOKS.gpu_matmul_precision if is_matmul else HOOKS.gpu_conv_precision
        return math_of(ask()), 0
    ask = HOOKS.cpu_matmul_precision if is_matmul else HOOKS.cpu_conv_precision
    return math_of(ask()), torch.get_num_threads()


def math_of(precision_name: str) -> Math:
    """NVIDIA's libraries obey the variable, whatever PyTorch asks of them."""
    if precision_name == "fma":
        return Math.FMA
    allowed = precision_name == "tf32" and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
    return Math.TF32 if allowed else Math.FP32


def _add_job(key: JobKey, tensors: Tensors) -> Job | None:
    """None if a tensor has to be copied first."""
    if any(each is not None and _is_misaligned(each) for each in tensors):
        return None
    _, layer, precision_name, threads = key
    job = prepare(layer, math_of(precision_name), threads, *_signatures(tensors))
    if len(_warm_jobs) >= _MOST_WARM_JOBS:
        _warm_jobs.clear()
    _warm_jobs[key] = job
    return job


def _launch_slowly(layer: Layer, tensors: Tensors) -> Tensor:
    """For any tensors at all."""
    tensors = readable(layer, tensors)
    job = prepare(layer, *settings(layer, tensors[0].is_cuda), *_signatures(tensors))
    return _run_slowly(job, tensors)


def launch_packed(layer: Layer, tensors: Tensors) -> Tensor:
    """On a CPU, with the weight packed for this call alone, so that it may use a transform."""
    tensors = readable(layer, tensors)
    job = prepare(layer, *settings(layer, False), *_signatures(tensors))
    packed = _C.new_packed()
    _C.pack(packed, job.handle, tensors[1].data_ptr(), 0)
    return _run_slowly(job, tensors, packed)


def _run_slowly(job: Job, tensors: Tensors, packed: "_C.Packed | None" = None) -> Tensor:
    """With memory from the dispatcher, which knows of subclasses, devices and modes."""
    input, weight = tensors[:2]
    stream = torch._C._cuda_getCurrentRawStream(input.get_device()) if input.is_cuda else 0
    output: Tensor = input.new_empty_strided(job.output_sizes, job.output_strides)
    workspace = 0
    if job.workspace_bytes:
        # Freed on return, but the allocator reuses it only for later work on the same stream.
        memory = input.new_empty(job.workspace_bytes, dtype=torch.uint8)
        workspace = memory.data_ptr()
    if not packed and (known := frozen.get(weight.data_ptr())):
        packed = known.packed_for(job.handle, weight, stream)
    addresses = [0 if each is None else each.data_ptr() for each in tensors]
    _C.run(job.handle, addresses, output.data_ptr(), workspace, packed, stream)
    return output


def readable(layer: Layer, tensors: Tensors) -> Tensors:
    """The tensors, with copies for those whose memory the library cannot read as it is."""
    for position, tensor in enumerate(tensors):
        if not isinstance(tensor, Tensor) and (tensor is not None or position == 0):
            kind = None if tensor is None else type(tensor).__name__
            raise TypeError(f"{tensor_name(layer, position)} must be a Tensor, not {kind}")
        if tensor is not None and (kind := _kind_without_memory(tensor)):
            raise NotImplementedError(
                f"{tensor_name(layer, position)} is {kind}; polytap takes plain, strided tensors"
            )
    return tuple(
        each.clone() if each is not None and needs_copy(each) else each for each in tensors
    )


def _kind_without_memory(tensor: Tensor) -> str:
    if tensor.layout != torch.strided:
        return str(tensor.layout)
    if tensor.is_nested:
        return "nested"
    if not torch._C._has_storage(tensor) or torch._is_functional_tensor(tensor):
        return "a wrapper, as under vmap"
    return ""


def needs_copy(tensor: Tensor) -> bool:
    """A copy writes out the values that a ZeroTensor or a negated view only stands for."""
    return tensor._is_zerotensor() or tensor.is_neg() or _is_misaligned(tensor)


def _is_misaligned(tensor: Tensor) -> bool:
    """As when a checkpoint file is mapped at an odd offset."""
    return tensor.data_ptr() % tensor.element_size() != 0


def _signatures(tensors: Tensors) -> tuple[Signature | None, ...]:
    return tuple(None if each is None else Signature.of(each) for each in tensors)


HOOKS = Hooks(_warm_jobs, frozen, _add_job, _run_slowly, _launch_slowly)
# The layer alone, unseen by autograd.
launch: Callable[[Layer, Tensors], Tensor] = _C.launcher(HOOKS)
