"""A layer in PyTorch's own operations: for gradients, shapes, exports and races."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ._layer import WEIGHT_GRADIENTS, Layer, Operation, PaddingMode, Sizes, Step, StepKind

# Each takes the value and the step's parameters, which are numbers or tensors.
_POINTWISE: dict[StepKind, Callable[..., Tensor]] = {
    StepKind.ADD: torch.add,
    StepKind.MULTIPLY: torch.mul,
    StepKind.CLAMP: lambda v, low, high: (
        v.clamp(low, high)
        if isinstance(low, Tensor) == isinstance(high, Tensor)
        else v.clamp(min=low).clamp(max=high)
    ),
    StepKind.RELU: torch.relu,
    StepKind.LEAKY_RELU: lambda v, slope: torch.where(v > 0, v, v * slope),
    StepKind.ELU: F.elu,
    StepKind.SIGMOID: torch.sigmoid,
    StepKind.TANH: torch.tanh,
    StepKind.SILU: F.silu,
    StepKind.GELU: F.gelu,
    StepKind.GELU_TANH: lambda v: F.gelu(v, approximate="tanh"),
    StepKind.MISH: F.mish,
    StepKind.HARDSWISH: F.hardswish,
    StepKind.SNAKE: lambda v, a, b: v + b * torch.sin(a * v).square(),
}


def pad(x: Tensor, start: Sizes, end: Sizes, mode: PaddingMode = PaddingMode.ZEROS) -> Tensor:
    """Negative amounts crop, after the rest has been padded."""
    amounts = [amount for pair in reversed(list(zip(start, end, strict=True))) for amount in pair]
    if mode != PaddingMode.ZEROS:
        x = F.pad(x, [max(amount, 0) for amount in amounts], mode.name.lower())
        amounts = [min(amount, 0) for amount in amounts]
    return F.pad(x, amounts) if any(amounts) else x


def with_padded_input(layer: Layer, x: Tensor) -> tuple[Layer, Tensor]:
    """A convolution without its padding, and a copy of its input that has it."""
    none = (0,) * layer.rank
    unpadded = layer._replace(padding_mode=PaddingMode.ZEROS, padding=none, padding_end=none)
    return unpadded, pad(x, layer.padding, layer.padding_end, layer.padding_mode)


def split_padding(layer: Layer) -> tuple[Sizes, Sizes, Sizes]:
    """The padding that ATen can apply itself, and what is left over at the start and the end."""
    sides = list(zip(layer.padding, layer.padding_end, strict=True))
    even = tuple(max(min(pair), 0) for pair in sides)
    start = tuple(a - both for (a, _), both in zip(sides, even, strict=True))
    return even, start, tuple(b - both for (_, b), both in zip(sides, even, strict=True))


def sum_over_taps(layer: Layer, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A layer that has no steps, and pads with zeros."""
    if layer.operation == Operation.MATMUL:
        return torch.matmul(weight, x)
    even, start, end = split_padding(layer)
    stride, dilation, groups = layer.stride, layer.dilation, layer.groups
    if layer.operation == Operation.CONV:
        convolve = getattr(F, f"conv{layer.rank}d")
        y: Tensor = convolve(pad(x, start, end), weight, bias, stride, even, dilation, groups)
        return y
    convolve = getattr(F, f"conv_transpose{layer.rank}d")
    uneven = any(start + end)  # then the bias must also reach what the padding adds
    extra = layer.output_padding
    y = convolve(x, weight, None if uneven else bias, stride, even, extra, groups, dilation)
    if uneven:
        y = pad(y, tuple(-a for a in start), tuple(-b for b in end))
        y = y if bias is None else y + bias.view(-1, *[1] * layer.rank)
    return y


def weight_gradient(layer: Layer, x: Tensor, weight: Tensor, gradient: Tensor) -> Tensor:
    """Of a layer that has no steps, and pads with zeros."""
    if not layer.rank:
        return (gradient @ x.mT).sum_to_size(weight.shape)
    even, start, end = split_padding(layer)
    geometry = layer.stride, even, layer.dilation, False, (0,) * layer.rank, layer.groups
    found: Tensor = torch.ops.aten.convolution_backward(
        gradient, pad(x, start, end), weight, None, *geometry, (False, True, False)
    )[1]
    return found


def compute(
    layer: Layer, tensors: Sequence[Any], summer: Callable[..., Tensor] = sum_over_taps
) -> Tensor:
    """The layer on (input, weight, bias, *operands), with `summer` doing the sum over taps."""
    x, weight, bias, *operands = tensors
    if layer.operation in WEIGHT_GRADIENTS:
        return weight_gradient(layer, x, weight, *operands)
    if layer.rank and x.dim() == layer.rank + 1:
        return compute(layer, [x.unsqueeze(0), *tensors[1:]], summer).squeeze(0)
    if layer.rank:
        operands = [t.view(-1, *[1] * layer.rank) if t.dim() == 1 else t for t in operands]
    dtype = x.dtype
    for step in layer.before:
        x = _apply(step, x, operands)
    plain = layer._replace(before=(), then=())
    if layer.padding_mode != PaddingMode.ZEROS:
        plain, x = with_padded_input(plain, x)
    y = summer(plain, x if x.dtype == dtype else x.to(dtype), weight, bias)
    for step in layer.then:
        y = _apply(step, y, operands)
    return y if y.dtype == dtype else y.to(dtype)


def _apply(step: Step, v: Tensor, operands: Sequence[Tensor]) -> Tensor:
    if step.kind == StepKind.GROUP_NORM:
        return torch.group_norm(v, step.groups, eps=step.values[0])
    if step.kind in (StepKind.MAX_POOL, StepKind.AVG_POOL):
        pool = getattr(F, f"{step.kind.name.lower()}{len(step.window)}d")
        pooled: Tensor = pool(v, step.window, step.stride or step.window)
        return pooled
    parameters = [operands[index] for index in step.operands]
    return _POINTWISE[step.kind](v, *parameters, *step.values[len(parameters) :])
