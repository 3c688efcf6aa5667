"""Convolutions with the steps around them fused."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ._arguments import PerAxis, integer, number, per_axis, remembered
from ._conv import conv_layer, transposed_layer
from ._layer import Layer, PaddingMode, Step, StepKind
from ._run import run
from ._spelling import Spelled, with_steps


def fused_conv(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    before: Sequence[Spelled] = (),
    then: Sequence[Spelled] = (),
    transposed: bool = False,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    padding_end: PerAxis | None = None,
    padding_mode: str = "zeros",
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """then(conv(pad(before(input)))) in one call, in as many dimensions as the weight has.

    `before` and `then` are lists of polytap.steps. `padding` may also be "causal", and
    `padding_end` is the padding at the end of each axis, where that differs.
    """
    rank = _rank_of(weight)
    causal = padding == "causal"
    if padding_end is not None and isinstance(padding, str):
        raise ValueError(f"padding={padding!r} sets both sides, but padding_end is {padding_end}")
    padding = 0 if causal else padding
    if not transposed:
        layer = conv_layer(rank, weight, stride, padding, dilation, groups)
        layer = layer._replace(output_padding=per_axis("output_padding", output_padding, rank))
    elif isinstance(padding, str):
        raise ValueError(f"a transposed convolution cannot have padding={padding!r}")
    else:
        layer = transposed_layer(rank, stride, padding, output_padding, dilation, groups)
    if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
        raise ValueError(
            f"padding_mode must be zeros, reflect, replicate or circular, not {padding_mode!r}"
        )
    layer = layer._replace(padding_mode=PaddingMode[padding_mode.upper()])
    if causal:
        layer = _causal(layer, weight, transposed)
    if padding_end is not None:
        layer = layer._replace(padding_end=per_axis("padding_end", padding_end, rank))
    layer, operands = with_steps(layer, weight, before, then)
    return run(layer, input, weight, bias, *operands)


def _causal(layer: Layer, weight: Tensor, transposed: bool) -> Layer:
    spans = tuple(d * (k - 1) for d, k in zip(layer.dilation, weight.shape[2:], strict=True))
    if not transposed:
        return layer._replace(padding=spans)
    ends = tuple(span + 1 - stride for span, stride in zip(spans, layer.stride, strict=True))
    return layer._replace(padding_end=ends)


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
    rank = _rank_of(weight)
    _check_per_channel("norm_weight", norm_weight, weight)
    _check_per_channel("norm_bias", norm_bias, weight)

    parameters = norm_weight, norm_bias, scale
    operands = [each for each in parameters if isinstance(each, Tensor)]
    constants = [... if isinstance(each, Tensor) else each for each in parameters]
    layer = conv_layer(rank, weight, stride, padding, dilation, groups)
    layer = _with_norm_and_pool(layer, num_groups, eps, pool, clamp, *constants)
    output = run(layer, x, weight, bias, *operands)
    # F.group_norm refuses this too.
    if output.numel() == num_groups and all(math.prod(step.window) == 1 for step in layer.then):
        raise ValueError(f"num_groups={num_groups} leaves one value in each group")
    return output


@remembered
def _with_norm_and_pool(
    layer: Layer, num_groups: int, eps: float, pool: PerAxis | None, clamp: Any, *parameters: Any
) -> Layer:
    """The parameters are the norm's weight and bias and the scale, with ... for a tensor."""
    steps = [
        Step(StepKind.GROUP_NORM, (), (number("eps", eps),), integer("num_groups", num_groups))
    ]
    kinds = StepKind.MULTIPLY, StepKind.ADD, StepKind.MULTIPLY
    for kind, parameter in zip(kinds, parameters, strict=True):
        if parameter is ...:
            steps.append(Step(kind, (len(steps) - 1,)))
        elif parameter is not None:
            steps.append(Step(kind, (), (number("scale", parameter),)))
    if pool is not None:
        steps.append(Step(StepKind.MAX_POOL, window=per_axis("pool", pool, layer.rank)))
    if clamp is not None:
        steps.append(Step(StepKind.CLAMP, (), _bounds(clamp)))
    return layer._replace(then=tuple(steps))


def _rank_of(weight: Tensor) -> int:
    if not isinstance(weight, Tensor):
        raise TypeError(f"weight must be a Tensor, not {type(weight).__name__}")
    if weight.dim() not in (3, 4, 5):
        raise RuntimeError(f"weight must have 3, 4 or 5 axes, but has size {tuple(weight.shape)}")
    return weight.dim() - 2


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
    if not isinstance(clamp, (tuple, list)) or len(clamp) != 2:
        raise TypeError(f"clamp must be (low, high), not {clamp!r}")
    low, high = clamp
    return (
        -math.inf if low is None else number("clamp", low),
        math.inf if high is None else number("clamp", high),
    )
