"""torch.ops.polytap.layer: any layer as one operator, for torch.compile and other tracers."""

import functools
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from . import _aten
from ._gradients import gradients
from ._launch import launch
from ._layer import WEIGHT_GRADIENTS, Layer, Operation, PaddingMode, Sizes, Step, StepKind

_library = torch.library.Library("polytap", "DEF")
EXACT_STRIDES = getattr(torch.Tag, "needs_exact_strides", torch.Tag.needs_fixed_stride_order)


def call(layer: Layer, *tensors: Tensor | None) -> Tensor:
    output: Tensor = LAYER(*tensors[:3], list(tensors[3:]), *encode(layer))
    return output


def encode(layer: Layer) -> tuple[list[int], list[float]]:
    """The layer's fields in order, each tuple led by its length, with the floats set apart."""
    structure = [int(layer.operation), layer.rank, int(layer.padding_mode), layer.groups]
    values: list[float] = []
    for sizes in layer[4:9]:
        structure += [len(sizes), *sizes]
    for steps in (layer.before, layer.then):
        structure.append(len(steps))
        for step in steps:
            structure += [int(step.kind), len(step.values), step.groups]
            values += step.values
            for sizes in (step.operands, step.window, step.stride):
                structure += [len(sizes), *sizes]
    return structure, values


def decode(structure: Sequence[int], values: Sequence[float]) -> Layer:
    return _decode(tuple(structure), tuple(values))


@functools.lru_cache(maxsize=1024)
def _decode(structure: Sizes, values: tuple[float, ...]) -> Layer:
    integers, floats = iter(structure), iter(values)

    def sizes() -> Sizes:
        return tuple(islice(integers, next(integers)))

    def steps() -> Iterator[Step]:
        for _ in range(next(integers)):
            kind, count, groups = islice(integers, 3)
            operands, window, stride = sizes(), sizes(), sizes()
            yield Step(StepKind(kind), operands, (*islice(floats, count),), groups, window, stride)

    operation, rank, mode, groups = islice(integers, 4)
    geometry = sizes(), sizes(), sizes(), sizes(), sizes()
    return Layer(
        Operation(operation), rank, PaddingMode(mode), groups, *geometry, (*steps(),), (*steps(),)
    )


def _launch(x: Tensor, weight: Tensor, bias: Any, operands: list[Tensor], *code: Any) -> Tensor:
    return launch(decode(*code), (x, weight, bias, *operands))


def _fake(x: Tensor, weight: Tensor, bias: Any, operands: list[Tensor], *code: Any) -> Tensor:
    layer = decode(*code)
    if layer.operation in WEIGHT_GRADIENTS:
        return torch.empty_like(weight)
    sizes = _aten.compute(layer, (x, weight, bias, *operands)).shape
    if layer.rank < 2:
        return x.new_empty(sizes)
    unbatched = x.dim() == layer.rank + 1
    if unbatched:
        x, sizes = x.unsqueeze(0), torch.Size((1, *sizes))
    format = suggest_memory_format(x)
    if format == torch.contiguous_format:
        format = suggest_memory_format(weight)
    output = torch.empty(sizes, dtype=x.dtype, device=x.device, memory_format=format)
    return x.new_empty_strided(sizes[1:], output.stride()[1:]) if unbatched else output


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, weight, bias, operands, *code = inputs
    ctx.layer = decode(*code)
    ctx.save_for_backward(x, weight, bias, *operands)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    tensors = ctx.saved_tensors
    needed = [tensor is not None and tensor.requires_grad for tensor in tensors]
    found = gradients(call, ctx.layer, tensors, gradient, needed)
    # PyTorch takes an empty list of floats for one of tensors, and wants a list back.
    no_values = None if encode(ctx.layer)[1] else []  # type: ignore[var-annotated]
    return *found[:3], found[3:], None, no_values


_library.define(
    "layer(Tensor input, Tensor weight, Tensor? bias, Tensor[] operands, int[] structure, "
    "float[] values) -> Tensor",
    tags=[EXACT_STRIDES],  # the output's memory format follows from them
)
_library.impl("layer", _launch, "CompositeExplicitAutograd")
torch.library.register_fake("polytap::layer", _fake, lib=_library)
LAYER = torch.ops.polytap.layer.default
torch.library.register_autograd(LAYER, _backward, setup_context=_save, lib=_library)
