"""Runs a layer under PyTorch's current modes: autocast, autograd and tracing."""

import contextlib
from typing import Any

import torch
from torch import Tensor
from torch._C import (
    _is_any_autocast_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
    is_grad_enabled,
)
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from . import _aten, _operator
from ._gradients import gradients, is_chain
from ._jobs import PLAIN
from ._launch import launch, launch_packed
from ._layer import Layer, Operation
from ._modes import is_exporting, mode_obstacle

_LARGE_LAYER = 2**26  # its gradient's elements times its weight's


def _any_requires_grad_slowly(*tensors: Any) -> bool:
    return any(isinstance(each, Tensor) and each.requires_grad for each in tensors)


# PyTorch 2.4 lacks the built-in one.
any_requires_grad = getattr(torch._C, "_any_requires_grad", _any_requires_grad_slowly)


def run(layer: Layer, *tensors: Tensor | None) -> Tensor:
    """The layer on (input, weight, bias, *operands)."""
    if _is_any_autocast_enabled():
        tensors = (*map(autocast, tensors[:3]), *tensors[3:])
    if forward_ad._current_level >= 0:
        _refuse_tangents(tensors)
    # The dispatcher takes longer than all the rest, so only what must see the call goes through it.
    if is_compiling():
        return _aten.compute(layer, tensors) if is_exporting() else _operator.call(layer, *tensors)
    if _len_torch_dispatch_stack():
        return _operator.call(layer, *tensors)
    if _is_tracing():
        raise NotImplementedError("torch.jit.trace cannot record polytap's functions")
    if is_grad_enabled() and any_requires_grad(*tensors):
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


def _refuse_tangents(tensors: tuple[Tensor | None, ...]) -> None:
    """Dynamo traces a tensor without its tangent, so there any of them may have one."""
    if is_compiling() or any(
        isinstance(each, Tensor) and forward_ad.unpack_dual(each).tangent is not None
        for each in tensors
    ):
        raise NotImplementedError("polytap computes no forward-mode gradients")


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: Layer, *tensors: Tensor | None) -> Tensor:
        output = launch(layer, tensors)
        ctx.layer = layer
        # Like ATen, keep only what the gradients read: the bias may then be changed in place, and
        # a checkpoint may be computed again by either library.
        ctx.save_for_backward(*(tensors if is_chain(layer) or len(tensors) > 3 else tensors[:2]))
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Tensor | None, ...]:
        needed = ctx.needs_input_grad[1:]
        return None, *gradients(_run_backward, ctx.layer, ctx.saved_tensors, gradient, needed)


def _run_backward(layer: Layer, *tensors: Any) -> Tensor:
    """The caller did not choose these tensors: autograd may pass a batched or a dual one, say."""
    if all(each is None or type(each) in PLAIN for each in tensors) and not mode_obstacle():
        with contextlib.suppress(NotImplementedError):
            if _may_gain_by_a_transform(layer, *tensors[:2]):
                return launch_packed(layer, tensors)
            return run(layer, *tensors)
    return _aten.compute(layer, tensors)


def _may_gain_by_a_transform(layer: Layer, gradient: Tensor, weight: Tensor) -> bool:
    """Only the input's gradient does so. A transform leaves no exact zeros, which in the forward
    pass would change what a ReLU lets through."""
    return (
        gradient.is_cpu
        and layer.operation in (Operation.CONV, Operation.CONV_TRANSPOSE)
        and gradient.numel() * weight.numel() >= _LARGE_LAYER
        and weight.numel() > weight.shape[0] * weight.shape[1]
        and not (is_grad_enabled() or is_compiling() or forward_ad._current_level >= 0)
    )
