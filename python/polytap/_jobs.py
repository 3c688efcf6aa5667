"""Prepares a layer for tensors of one shape, and remembers the result.

Everything that depends only on sizes, strides and types is checked or worked out here, once, so
that a warm call has none of it to do. Nothing here reads a tensor's values.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch

from . import _C, _nvrtc
from ._layer import MATMULS, WEIGHT_GRADIENTS, Layer, Math, Sizes

DTYPES = {torch.float32: 0, torch.float16: 1, torch.bfloat16: 2}
PLAIN = (torch.Tensor, torch.nn.Parameter)  # any other subclass may mean anything
_DEVICE_KINDS = {"cpu": 0, "cuda": 1}


class Signature(NamedTuple):
    """All that a job depends on in a tensor."""

    sizes: Sizes
    strides: Sizes
    dtype: torch.dtype
    device: torch.device
    misalignment: int = 0  # the address modulo 16

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Signature":
        misalignment = tensor.data_ptr() & 15
        return cls(tuple(tensor.shape), tensor.stride(), tensor.dtype, tensor.device, misalignment)

    def unsqueeze(self, axis: int) -> "Signature":
        """As Tensor.unsqueeze, stride included: the output's memory format depends on it."""
        sizes, strides = self.sizes, self.strides
        stride = sizes[axis] * strides[axis] if axis < len(sizes) else 1
        return self._replace(
            sizes=(*sizes[:axis], 1, *sizes[axis:]),
            strides=(*strides[:axis], stride, *strides[axis:]),
        )


class Job(NamedTuple):
    """launch.c reads the fields by position."""

    handle: "_C.Handle"
    output_sizes: Sizes
    output_strides: Sizes
    dtype: torch.dtype
    workspace_bytes: int


def device_code(device: torch.device) -> tuple[int, int]:
    """The device as the extension names it, ready for use."""
    if device.type not in _DEVICE_KINDS:
        raise NotImplementedError(f"polytap runs on cpu and cuda devices, not on {device}")
    if device.type == "cuda":
        _nvrtc.preload(torch.version.cuda)
    return _DEVICE_KINDS[device.type], device.index or 0


def tensor_name(layer: Layer, position: int) -> str:
    """What the caller knows an entry of [input, weight, bias, *operands] as."""
    names = ("b", "a") if layer.operation in MATMULS else ("input", "weight", "bias")
    return names[position] if position < len(names) else "a step's tensor"


@functools.lru_cache(maxsize=1024)
def prepare(layer: Layer, math: Math, threads: int, *signatures: Signature | None) -> Job:
    input, weight, bias, *operands = signatures
    if input is None or weight is None:
        raise TypeError(f"{tensor_name(layer, int(weight is None))} must be a Tensor, not None")
    _check_types_and_devices(layer, input, [input, weight, bias, *operands])

    if layer.operation in MATMULS:
        input, weight, added_axes = _as_matrices(input, weight)
    else:
        input, added_axes = _as_batch(layer, input, weight, bias)
        operands = [operand and _as_broadcast(layer, operand) for operand in operands]

    if layer.operation in WEIGHT_GRADIENTS:
        weight = _as_result(weight)
    described = [
        tensor and (tensor.sizes, tensor.strides, DTYPES[tensor.dtype], tensor.misalignment)
        for tensor in (input, weight, bias, *operands)
    ]
    handle, (sizes, strides), workspace_bytes = _C.prepare(
        layer, math, device_code(input.device), threads, described
    )
    kept = [axis for axis in range(-len(sizes), 0) if axis not in added_axes]
    sizes, strides = tuple(sizes[i] for i in kept), tuple(strides[i] for i in kept)
    return Job(handle, sizes, strides, input.dtype, workspace_bytes)


def _check_types_and_devices(
    layer: Layer, input: Signature, tensors: Sequence[Signature | None]
) -> None:
    for position, tensor in enumerate(tensors):
        if tensor is None:
            continue
        name, first = tensor_name(layer, position), tensor_name(layer, 0)
        if tensor.device != input.device:
            raise RuntimeError(f"{name} is on {tensor.device}, but {first} is on {input.device}")
        if tensor.dtype not in DTYPES:
            raise NotImplementedError(
                f"{name} is {tensor.dtype}; polytap takes float32, float16 and bfloat16"
            )
        if tensor.dtype != input.dtype and (position < 3 or tensor.dtype != torch.float32):
            raise RuntimeError(f"{name} is {tensor.dtype}, but {first} is {input.dtype}")


def _as_batch(
    layer: Layer, input: Signature, weight: Signature, bias: Signature | None
) -> tuple[Signature, list[int]]:
    """A convolution's input with a batch axis, and the output's axes that this adds."""
    axes = layer.rank + 2
    if len(input.sizes) not in (axes - 1, axes):
        raise RuntimeError(
            f"a {layer.rank}-D convolution takes an input of {axes - 1} or {axes} axes, "
            f"not of size {input.sizes}"
        )
    if len(weight.sizes) != axes:
        raise RuntimeError(
            f"a {layer.rank}-D convolution takes a weight of {axes} axes, "
            f"not of size {weight.sizes}"
        )
    if bias and len(bias.sizes) != 1:
        raise RuntimeError(f"bias must have one axis, but has size {bias.sizes}")
    return (input, []) if len(input.sizes) == axes else (input.unsqueeze(0), [-axes])


def _as_result(weight: Signature) -> Signature:
    """A new tensor, as torch.empty_like would lay it out."""
    like = torch.empty_like(torch.empty_strided(weight.sizes, weight.strides, device="meta"))
    return weight._replace(strides=like.stride(), misalignment=0)


def _as_broadcast(layer: Layer, operand: Signature) -> Signature:
    """A convolution's operand, such that a vector has a value for each channel."""
    if len(operand.sizes) <= 1:
        while len(operand.sizes) <= layer.rank:
            operand = operand.unsqueeze(len(operand.sizes))
    return operand


def _as_matrices(b: Signature, a: Signature) -> tuple[Signature, Signature, list[int]]:
    """A vector b as a column and a vector a as a row, and the output's axes that this adds."""
    if not a.sizes or not b.sizes or a.sizes[-1] != b.sizes[-2:][0]:
        raise RuntimeError(f"cannot multiply a of size {a.sizes} by b of size {b.sizes}")
    added_axes = []
    if len(a.sizes) == 1:
        a = a.unsqueeze(0)
        added_axes.append(-2)
    if len(b.sizes) == 1:
        b = b.unsqueeze(1)
        added_axes.append(-1)
    return b, a, added_axes
