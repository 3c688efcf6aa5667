"""A layer as the call that a user of polytap or of PyTorch would write."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import polytap
from polytap._layer import Layer, Operation, PaddingMode, Step, StepKind
from polytap._run import run

Call = Callable[..., Tensor]  # takes the input, the weight, the bias and the operands

_AFFINE_NORM = [StepKind.GROUP_NORM, StepKind.MULTIPLY, StepKind.ADD]
_CONV_NORM_POOL = [*_AFFINE_NORM, StepKind.MULTIPLY, StepKind.MAX_POOL, StepKind.CLAMP]


def ours(layer: Layer) -> Call:
    """The public function, or what they all call if none can spell the layer."""
    if not layer.before and _pads_plainly(layer):
        if not layer.then:
            return _operation(polytap, polytap, layer)
        if _is_conv_norm_pool(layer):
            return _conv_norm_pool(layer)
    return lambda *tensors: run(layer, *tensors)


def pytorch(layer: Layer) -> Call:
    operation = _operation(torch, F, layer) if _pads_plainly(layer) else _padded_by_hand(layer)
    if not layer.before and not layer.then:
        return operation

    def call(x: Tensor, weight: Tensor, bias: Tensor | None, *operands: Tensor) -> Tensor:
        x = apply_steps(layer.before, x, operands)
        return apply_steps(layer.then, operation(x, weight, bias), operands)

    return call


def _pads_plainly(layer: Layer) -> bool:
    return (
        layer.padding_mode == PaddingMode.ZEROS
        and layer.padding == layer.padding_end
        and min(layer.padding, default=0) >= 0
    )


def _operation(top: ModuleType, functional: ModuleType, layer: Layer) -> Call:
    if layer.operation == Operation.MATMUL:
        matmul: Call = top.matmul
        return lambda b, a, _: matmul(a, b)
    conv: Call = getattr(functional, f"{layer.operation.name.lower()}{layer.rank}d")
    options: tuple[Any, ...] = (layer.stride, layer.padding, layer.dilation, layer.groups)
    if layer.operation == Operation.CONV_TRANSPOSE:
        options = (layer.stride, layer.padding, layer.output_padding, layer.groups, layer.dilation)
    return lambda x, weight, bias: conv(x, weight, bias, *options)


def _padded_by_hand(layer: Layer) -> Call:
    zeros = (0,) * layer.rank
    unpadded = _operation(torch, F, layer._replace(padding=zeros, output_padding=zeros))
    sides = list(zip(layer.padding, layer.padding_end, layer.output_padding, strict=True))[::-1]
    if layer.operation == Operation.CONV:
        padding = [amount for start, end, _ in sides for amount in (start, end)]
        mode = layer.padding_mode.name.lower().replace("zeros", "constant")
        return lambda x, weight, bias: unpadded(F.pad(x, padding, mode), weight, bias)

    growth = [amount for start, end, extra in sides for amount in (-start, extra - end)]

    def transposed(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        y = F.pad(unpadded(x, weight, None), growth)
        return y if bias is None else y + bias.view(-1, *(1,) * layer.rank)

    return transposed


def apply_steps(steps: tuple[Step, ...], value: Tensor, operands: tuple[Tensor, ...]) -> Tensor:
    while steps:
        step = steps[0]
        # Layer text always gives a GroupNorm its weight and bias, which PyTorch takes in one call.
        if step.kind == StepKind.GROUP_NORM:
            weight, bias = (operands[each.operands[0]].flatten() for each in steps[1:3])
            value = F.group_norm(value, step.groups, weight, bias, step.values[0])
            steps = steps[len(_AFFINE_NORM) :]
        else:
            value = _apply_one(step, value, operands)
            steps = steps[1:]
    return value


def _apply_one(step: Step, value: Tensor, operands: tuple[Tensor, ...]) -> Tensor:
    name = step.kind.name.lower()
    if step.kind in (StepKind.MAX_POOL, StepKind.AVG_POOL):
        pool: Call = getattr(F, f"{name}{len(step.window)}d")
        return pool(value, step.window, step.stride)
    parameters = [operands[i] for i in step.operands] + [*step.values[len(step.operands) :]]
    function, count = _POINTWISE[step.kind]
    return function(value, *parameters[:count])


_POINTWISE: dict[StepKind, tuple[Call, int]] = {
    StepKind.ADD: (torch.add, 1),
    StepKind.MULTIPLY: (torch.mul, 1),
    StepKind.CLAMP: (torch.clamp, 2),
    StepKind.RELU: (F.relu, 0),
    StepKind.LEAKY_RELU: (F.leaky_relu, 1),
    StepKind.ELU: (F.elu, 1),
    StepKind.SIGMOID: (torch.sigmoid, 0),
    StepKind.TANH: (torch.tanh, 0),
    StepKind.SILU: (F.silu, 0),
    StepKind.GELU: (F.gelu, 0),
    StepKind.GELU_TANH: (lambda v: F.gelu(v, approximate="tanh"), 0),
    StepKind.MISH: (F.mish, 0),
    StepKind.HARDSWISH: (F.hardswish, 0),
    StepKind.SNAKE: (lambda v, a, b: v + b * torch.sin(a * v).square(), 2),
}


def _is_conv_norm_pool(layer: Layer) -> bool:
    if layer.operation != Operation.CONV or [step.kind for step in layer.then] != _CONV_NORM_POOL:
        return False
    scale, pool = layer.then[3:5]
    return bool(scale.operands) and pool.window == pool.stride


def _conv_norm_pool(layer: Layer) -> Call:
    norm, *_, pool, clamp = layer.then
    return lambda x, weight, bias, norm_weight, norm_bias, scale: polytap.conv_norm_pool(
        x,
        weight,
        bias,
        num_groups=norm.groups,
        norm_weight=norm_weight.flatten(),
        norm_bias=norm_bias.flatten(),
        eps=norm.values[0],
        scale=scale,
        pool=pool.window,
        clamp=(clamp.values[0], clamp.values[1]),
        stride=layer.stride,
        padding=layer.padding,
        dilation=layer.dilation,
        groups=layer.groups,
    )
