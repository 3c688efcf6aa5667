"""The steps that polytap.fused_conv() takes.

A tensor given to a step broadcasts against the value there; a vector has an entry for each channel.
"""

import math

import torch
from torch import Tensor

from ._arguments import PerAxis, integer, number
from ._layer import StepKind
from ._spelling import Crop, Norm, Pointwise, Pool, Spelled

__all__ = [
    "add",
    "avg_pool",
    "clamp",
    "crop",
    "elu",
    "gelu",
    "group_norm",
    "hardswish",
    "instance_norm",
    "leaky_relu",
    "max_pool",
    "mish",
    "multiply",
    "relu",
    "sigmoid",
    "silu",
    "snake",
    "tanh",
]


def add(other: Tensor | float) -> Spelled:
    """v + other: a constant, a shift for each channel, or a residual."""
    return _pointwise(StepKind.ADD, other)


def multiply(other: Tensor | float) -> Spelled:
    """v * other."""
    return _pointwise(StepKind.MULTIPLY, other)


def clamp(min: float | None = None, max: float | None = None) -> Spelled:
    """As torch.clamp."""
    low, high = -math.inf if min is None else min, math.inf if max is None else max
    return Pointwise(StepKind.CLAMP, (number("clamp", low), number("clamp", high)))


def relu() -> Spelled:
    """As F.relu."""
    return Pointwise(StepKind.RELU)


def leaky_relu(negative_slope: Tensor | float = 0.01) -> Spelled:
    """As F.leaky_relu; with a tensor, as F.prelu."""
    return _pointwise(StepKind.LEAKY_RELU, negative_slope)


def elu(alpha: float = 1.0) -> Spelled:
    """As F.elu."""
    return Pointwise(StepKind.ELU, (number("elu", alpha),))


def sigmoid() -> Spelled:
    """As torch.sigmoid."""
    return Pointwise(StepKind.SIGMOID)


def tanh() -> Spelled:
    """As torch.tanh."""
    return Pointwise(StepKind.TANH)


def silu() -> Spelled:
    """As F.silu."""
    return Pointwise(StepKind.SILU)


def gelu(approximate: str = "none") -> Spelled:
    """As F.gelu."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    return Pointwise(StepKind.GELU if approximate == "none" else StepKind.GELU_TANH)


def mish() -> Spelled:
    """As F.mish."""
    return Pointwise(StepKind.MISH)


def hardswish() -> Spelled:
    """As F.hardswish."""
    return Pointwise(StepKind.HARDSWISH)


def snake(frequency: Tensor | float, magnitude: Tensor | float) -> Spelled:
    """v + magnitude * sin(frequency * v) ** 2. The usual Snake is snake(alpha, 1 / alpha)."""
    if isinstance(magnitude, Tensor) and not isinstance(frequency, Tensor):  # tensors come first
        frequency = magnitude.new_full((), number("snake", frequency), dtype=torch.float32)
    return _pointwise(StepKind.SNAKE, frequency, magnitude)


def group_norm(
    num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Spelled:
    """As F.group_norm."""
    return _norm(integer("num_groups", num_groups), weight, bias, eps)


def instance_norm(
    weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Spelled:
    """As F.instance_norm, with each sample's own statistics."""
    return _norm(None, weight, bias, eps)


def max_pool(kernel_size: PerAxis, stride: PerAxis | None = None) -> Spelled:
    """As F.max_pool1d, 2d and 3d, without padding."""
    return Pool(StepKind.MAX_POOL, kernel_size, kernel_size if stride is None else stride)


def avg_pool(kernel_size: PerAxis, stride: PerAxis | None = None) -> Spelled:
    """As F.avg_pool1d, 2d and 3d, without padding."""
    return Pool(StepKind.AVG_POOL, kernel_size, kernel_size if stride is None else stride)


def crop(start: PerAxis = 0, end: PerAxis = 0) -> Spelled:
    """Drops that many outputs at the start and the end of each axis. It must come first."""
    return Crop(start, end)


def _pointwise(kind: StepKind, *parameters: Tensor | float) -> Spelled:
    name = kind.name.lower()
    return Pointwise(
        kind, tuple(each if isinstance(each, Tensor) else number(name, each) for each in parameters)
    )


def _norm(groups: int | None, weight: Tensor | None, bias: Tensor | None, eps: float) -> Spelled:
    for tensor in (weight, bias):
        if tensor is not None and not isinstance(tensor, Tensor):
            raise TypeError(f"a norm's weight and bias must be Tensors, not {tensor!r}")
    return Norm(groups, weight, bias, number("eps", eps))
