"""Convolutions with the steps after them fused."""

import math

from torch import Tensor

from ._arguments import PerAxis, integer, number, per_axis
from ._conv import conv_layer
from ._layer import Step, StepKind
from ._run import run


def conv_norm_pool(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    num_groups: int,
    norm_weight: Tensor | None = None,
    norm_bias: Tensor | None = None,
    eps: float = 1e-5,
    scale: Tensor | float | None = None,
    pool: PerAxis | None = None,
    clamp: tuple[float | None, float | None] | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """clamp(max_pool(group_norm(conv(x)) * scale)), in as many dimensions as the weight has.

    `scale` is a number, a vector with a value for each channel, or a tensor that broadcasts
    against the convolution. `pool` is both the window and its stride. `clamp` is (low, high), where
    None is no bound. Each of the three is left out if it is None.
    """
    if not isinstance(weight, Tensor):
        raise TypeError(f"weight must be a Tensor, not {type(weight).__name__}")
    rank = weight.dim() - 2
    if rank not in (1, 2, 3):
        raise RuntimeError(f"weight must have 3, 4 or 5 axes, but has size {tuple(weight.shape)}")
    _check_per_channel("norm_weight", norm_weight, weight)
    _check_per_channel("norm_bias", norm_bias, weight)

    steps = [
        Step(StepKind.GROUP_NORM, (), (number("eps", eps),), integer("num_groups", num_groups))
    ]
    operands: list[Tensor] = []
    for kind, parameter in (
        (StepKind.MULTIPLY, norm_weight),
        (StepKind.ADD, norm_bias),
        (StepKind.MULTIPLY, scale),
    ):
        if isinstance(parameter, Tensor):
            steps.append(Step(kind, (len(operands),)))
            operands.append(parameter)
        elif parameter is not None:
            steps.append(Step(kind, (), (number("scale", parameter),)))
    window = () if pool is None else per_axis("pool", pool, rank)
    if window:
        steps.append(Step(StepKind.MAX_POOL, window=window))
    if clamp is not None:
        steps.append(Step(StepKind.CLAMP, (), _bounds(clamp)))

    layer = conv_layer(rank, weight, stride, padding, dilation, groups)
    output = run(layer._replace(then=tuple(steps)), x, weight, bias, *operands)
    if output.numel() * math.prod(window) == num_groups:  # F.group_norm refuses this too
        raise ValueError(f"num_groups={num_groups} leaves one value in each group")
    return output


def _check_per_channel(name: str, tensor: Tensor | None, weight: Tensor) -> None:
    if tensor is None:
        return
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a Tensor, not {type(tensor).__name__}")
    if tensor.shape != (weight.shape[0],):
        raise RuntimeError(
            f"{name} has size {tuple(tensor.shape)}, but there are {weight.shape[0]} channels"
        )


def _bounds(clamp: tuple[float | None, float | None]) -> tuple[float, float]:
    if not isinstance(clamp, tuple | list) or len(clamp) != 2:
        raise TypeError(f"clamp must be (low, high), not {clamp!r}")
    low, high = clamp
    return (
        -math.inf if low is None else number("clamp", low),
        math.inf if high is None else number("clamp", high),
    )
