"""Norms and their gradients, traced as the sums and steps that a network fuses.

ATen's own make a channels-last tensor contiguous, and InstanceNorm's folds the batch into the
channels. These keep every layout, and keep only the norm's input for the backward pass.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._jobs import DTYPES

aten = torch.ops.aten


class _GroupNorm(torch.autograd.Function):
    """Sums go over the pixels first, so that all else is done once for each sample and channel."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Any, bias: Any, groups: int, eps: float) -> Tensor:
        pixels = [*range(2, x.dim())]
        mean = _group_mean(x.mean(pixels, True, dtype=torch.float32), groups)
        scale = (_group_mean((x - mean).square().mean(pixels, True), groups) + eps).rsqrt()
        ctx.save_for_backward(x, weight, mean, scale)
        ctx.groups = groups
        y = (x - mean) * _weighted(scale, weight)
        return (y if bias is None else y + _by_channel(bias, x)).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        x, weight, mean, scale = ctx.saved_tensors
        pixels, count = [*range(2, x.dim())], math.prod(x.shape[2:])
        total = gradient.sum(pixels, True, dtype=torch.float32)
        moment = ((x - mean) * gradient).sum(pixels, True) * scale
        shift = _group_mean(_weighted(total, weight), ctx.groups) * scale / -count
        slope = _group_mean(_weighted(moment, weight), ctx.groups) * scale * scale / -count
        of_x = (x - mean) * slope + shift + gradient * _weighted(scale, weight)
        of_weight, of_bias = (
            each.sum([0, *pixels]) if needed else None
            for each, needed in zip((moment, total), ctx.needs_input_grad[1:3], strict=True)
        )
        return of_x.to(x.dtype), of_weight, of_bias, None, None


def _group_mean(values: Tensor, groups: int) -> Tensor:
    """In place of each channel's value."""
    if groups == values.shape[1]:
        return values
    grouped = values.reshape(values.shape[0], groups, -1)
    return grouped.mean(2, True).expand_as(grouped).reshape(values.shape)


def _weighted(values: Tensor, weight: Tensor | None) -> Tensor:
    return values if weight is None else values * _by_channel(weight, values)


def _by_channel(vector: Tensor, like: Tensor) -> Tensor:
    return vector.view(-1, *[1] * (like.dim() - 2))


def _group_norm(
    theirs: Callable[..., Tensor],
    x: Tensor,
    groups: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    cudnn: bool = True,
) -> Any:
    """Dynamo has already run the call on fake tensors, so its arguments are valid."""
    if x.dim() < 3 or x.dtype not in DTYPES or type(groups) is not int:
        return theirs(x, groups, weight, bias, eps, cudnn)
    return _GroupNorm.apply(x, weight, bias, groups, eps)


def _instance_norm(
    theirs: Callable[..., Tensor], x: Tensor, weight: Any, bias: Any, *rest: Any
) -> Any:
    mean, variance, own_statistics, _, eps, _ = rest
    plain = own_statistics and mean is None and variance is None
    if not plain or x.dtype not in DTYPES or type(x.shape[1]) is not int:
        return theirs(x, weight, bias, *rest)
    return _GroupNorm.apply(x, weight, bias, x.shape[1], eps)


def _weight_norm(
    theirs: Callable[..., Tensor], direction: Tensor, length: Tensor, dim: int = 0
) -> Tensor:
    others = [axis for axis in range(direction.dim()) if axis != dim]
    if dim < 0 or not others or direction.dtype not in DTYPES or length.dtype != direction.dtype:
        return theirs(direction, length, dim)
    gain = direction.float().square().sum(others, True).rsqrt() * length
    return (direction * gain).to(direction.dtype)


PLAIN_NORMS: dict[Any, Callable[..., Any]] = {
    aten.group_norm.default: _group_norm,
    aten.instance_norm.default: _instance_norm,
    aten._weight_norm.default: _weight_norm,
}
