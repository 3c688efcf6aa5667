"""Steps as their callers spell them, holding tensors, and how they become part of a layer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from ._arguments import PerAxis, number, per_axis
from ._layer import Layer, Operation, Step, StepKind


class Pointwise(NamedTuple):
    kind: StepKind
    parameters: tuple[Any, ...] = ()  # tensors, then numbers


class Norm(NamedTuple):
    groups: int | None  # None is one for each channel
    weight: Tensor | None
    bias: Tensor | None
    eps: float


class Pool(NamedTuple):
    kind: StepKind
    window: PerAxis
    stride: PerAxis


class Crop(NamedTuple):
    start: PerAxis
    end: PerAxis


Spelled = Pointwise | Norm | Pool | Crop


def with_steps(
    layer: Layer, weight: Tensor, before: Sequence[Spelled], then: Sequence[Spelled]
) -> tuple[Layer, list[Any]]:
    """The layer with these steps, and the operands that they index."""
    for name, steps in (("before", before), ("then", then)):
        if type(steps) not in (list, tuple):
            raise TypeError(f"{name} must be a list of polytap.steps, not {steps!r}")
    while then and isinstance(then[0], Crop):
        layer, then = _cropped(layer, then[0]), then[1:]
    operands: list[Any] = []
    first = [step for each in before for step in _lower(each, layer, weight, operands)]
    last = [step for each in then for step in _lower(each, layer, weight, operands)]
    return layer._replace(before=tuple(first), then=tuple(last)), operands


def _cropped(layer: Layer, crop: Crop) -> Layer:
    """Cropping the sum is a change of padding, so what is cropped is never computed."""
    transposed = layer.operation == Operation.CONV_TRANSPOSE
    start, end = (
        tuple(
            amount + cut if transposed else amount - cut * stride
            for amount, cut, stride in zip(
                padding, per_axis("crop", cuts, layer.rank), layer.stride, strict=True
            )
        )
        for padding, cuts in ((layer.padding, crop.start), (layer.padding_end, crop.end))
    )
    return layer._replace(padding=start, padding_end=end)


def _lower(step: Spelled, layer: Layer, weight: Tensor, operands: list[Any]) -> list[Step]:
    if isinstance(step, Pointwise):
        return [_pointwise(step.kind, step.parameters, operands)]
    if isinstance(step, Pool):
        window = per_axis("the pool's window", step.window, layer.rank)
        stride = per_axis("the pool's stride", step.stride, layer.rank)
        if 0 in stride:
            raise RuntimeError(f"a pool cannot have window {window} and stride {stride}")
        return [Step(step.kind, window=window, stride=stride)]
    if isinstance(step, Norm):
        transposed = layer.operation == Operation.CONV_TRANSPOSE
        channels = weight.shape[1] * layer.groups if transposed else weight.shape[0]
        groups = channels if step.groups is None else step.groups
        steps = [Step(StepKind.GROUP_NORM, (), (step.eps,), groups)]
        for kind, tensor in ((StepKind.MULTIPLY, step.weight), (StepKind.ADD, step.bias)):
            if tensor is not None:
                steps.append(_pointwise(kind, (tensor,), operands))
        return steps
    if isinstance(step, Crop):
        raise ValueError("crop must be the first of the `then` steps")
    raise TypeError(f"a step must come from a call of one of polytap.steps, not be {step!r}")


def _pointwise(kind: StepKind, parameters: tuple[Any, ...], operands: list[Any]) -> Step:
    indices, values = [], []
    for parameter in parameters:
        if isinstance(parameter, (int, float)):
            values.append(number(kind.name.lower(), parameter))
        else:
            indices.append(len(operands))
            operands.append(parameter)
    return Step(kind, tuple(indices), (0.0,) * len(indices) + tuple(values))
