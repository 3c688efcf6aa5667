"""Runs a layer under PyTorch's current modes: autocast, autograd and tracing."""

from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._C import (
    _any_requires_grad,
    _is_any_autocast_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
    is_grad_enabled,
)
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from . import _operator
from ._gradients import gradients
from ._launch import launch
from ._layer import Layer


def run(layer: Layer, *tensors: Tensor | None) -> Tensor:
    """The layer on (input, weight, bias, *operands)."""
    if _is_any_autocast_enabled():
        tensors = (*map(autocast, tensors[:3]), *tensors[3:])
    # The dispatcher takes longer than all the rest, so only what must see the call goes through it.
    if is_compiling() or _len_torch_dispatch_stack():
        return _operator.call(layer, *tensors)
    if _is_tracing():
        raise NotImplementedError("torch.jit.trace cannot record polytap's kernels")
    if forward_ad._current_level >= 0 or (is_grad_enabled() and _any_requires_grad(*tensors)):
        output: Tensor = _Differentiable.apply(layer, *tensors)
        return output
    return launch(layer, tensors)


def autocast(tensor: Tensor | None) -> Tensor | None:
    if (
        isinstance(tensor, Tensor)
        and tensor.dtype in (torch.float32, torch.float16, torch.bfloat16)
        and (tensor.is_cpu or tensor.is_cuda)
        and torch.is_autocast_enabled(tensor.device.type)
    ):
        return tensor.to(torch.get_autocast_dtype(tensor.device.type))
    return tensor


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: Layer, *tensors: Tensor | None) -> Tensor:
        output = launch(layer, tensors)
        ctx.layer = layer
        ctx.save_for_backward(*tensors)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Tensor | None, ...]:
        needed = ctx.needs_input_grad[1:]
        return None, *gradients(run, ctx.layer, ctx.saved_tensors, gradient, needed)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> NoReturn:
        raise NotImplementedError("polytap computes no forward-mode gradients")
