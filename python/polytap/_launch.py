"""Hands tensors to the extension. Its launch() does the usual call, and comes here for the rest."""

from collections.abc import Callable

import torch
from torch import Tensor

from . import _C
from ._frozen import frozen
from ._hooks import Hooks, JobKey, Tensors, precision
from ._jobs import Job, Signature, prepare, tensor_name
from ._layer import Layer, Math, Operation

_MOST_WARM_JOBS = 1024
_warm_jobs: dict[JobKey, Job] = {}


def settings(layer: Layer, on_gpu: bool) -> tuple[Math, int]:
    """The arithmetic and the thread count that PyTorch's switches ask for."""
    operation = "matmul" if layer.operation == Operation.MATMUL else "conv"
    math = _math(precision("cuda" if on_gpu else "mkldnn", operation))
    return math, 0 if on_gpu else torch.get_num_threads()


def _math(precision_name: str) -> Math:
    return Math.TF32 if precision_name == "tf32" else Math.FP32


def _add_job(key: JobKey, tensors: Tensors) -> Job | None:
    """None if a tensor has to be copied first."""
    if any(each is not None and _is_misaligned(each) for each in tensors):
        return None
    _, layer, precision_name, threads = key
    job = prepare(layer, _math(precision_name), threads, *_signatures(tensors))
    if len(_warm_jobs) >= _MOST_WARM_JOBS:
        _warm_jobs.clear()
    _warm_jobs[key] = job
    return job


def _launch_slowly(layer: Layer, tensors: Tensors) -> Tensor:
    """For any tensors at all."""
    tensors = _readable(layer, tensors)
    job = prepare(layer, *settings(layer, tensors[0].is_cuda), *_signatures(tensors))
    return _run_slowly(job, tensors)


def _run_slowly(job: Job, tensors: Tensors) -> Tensor:
    """With memory from the dispatcher, which knows of subclasses, devices and modes."""
    input, weight = tensors[:2]
    stream = torch._C._cuda_getCurrentRawStream(input.get_device()) if input.is_cuda else 0
    output: Tensor = input.new_empty_strided(job.output_sizes, job.output_strides)
    workspace = 0
    if job.workspace_bytes:
        # Freed on return, but the allocator reuses it only for later work on the same stream.
        memory = input.new_empty(job.workspace_bytes, dtype=torch.uint8)
        workspace = memory.data_ptr()
    known = frozen.get(weight.data_ptr())
    packed = known.packed_for(job.handle, weight, stream) if known else None
    addresses = [0 if each is None else each.data_ptr() for each in tensors]
    _C.run(job.handle, addresses, output.data_ptr(), workspace, packed, stream)
    return output


def _readable(layer: Layer, tensors: Tensors) -> Tensors:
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


def _signatures(tensors: Tensors) -> tuple[Signature | None, ...]:
    return tuple(None if each is None else Signature.of(each) for each in tensors)


_HOOKS = Hooks(_warm_jobs, frozen, _add_job, _run_slowly, _launch_slowly)
# The layer alone, unseen by autograd.
launch: Callable[[Layer, Tensors], Tensor] = _C.launcher(_HOOKS)
