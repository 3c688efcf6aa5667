"""Runs a layer under PyTorch's current modes: autocast, autograd and tracing."""

import contextlib
import functools
import importlib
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
from ._gradients import Gradients, gradients, is_chain, takes_weight_gradient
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
        if not is_compiling() and len(tensors) == 3 and _has_master_weights(layer, *tensors[1:]):
            mixed: Tensor = _MixedPrecision.apply(layer, autocast(tensors[0]), *tensors[1:])
            return mixed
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
        dtype = torch.get_autocast_dtype(tensor.device.type)
        return tensor if tensor.dtype == dtype else tensor.to(dtype)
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
        return None, *_backward(ctx, ctx.saved_tensors, gradient, None)


def _has_master_weights(layer: Layer, weight: Any, bias: Any) -> bool:
    """Whether it is a plain convolution that learns in float32, and that only autograd sees."""
    return (
        type(weight) in PLAIN
        and weight.dtype == torch.float32
        and weight.requires_grad
        and (bias is None or (type(bias) in PLAIN and bias.dtype == torch.float32))
        and is_grad_enabled()
        and layer.operation in (Operation.CONV, Operation.CONV_TRANSPOSE)
        and not (is_chain(layer) or mode_obstacle())
    )


class _MixedPrecision(torch.autograd.Function):
    """It casts the weight and bias itself, so their gradients need no casts back to float32."""

    @staticmethod
    def forward(ctx: Any, layer: Layer, x: Tensor, master: Tensor, bias: Tensor | None) -> Tensor:
        weight = autocast(master)
        output = launch(layer, (x, weight, autocast(bias)))
        ctx.layer, ctx.master = layer, master
        ctx.save_for_backward(x, weight)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        if is_grad_enabled() and weight.dtype != torch.float32:
            # The values that the forward pass used, with the cast's own gradient.
            weight = weight + (ctx.master - ctx.master.detach()).to(weight.dtype)
        return None, *_backward(ctx, (x, weight), gradient, torch.float32)


def _backward(ctx: Any, tensors: Any, gradient: Tensor, dtype: torch.dtype | None) -> Gradients:
    """`dtype` is what autograd will cast the weight's and bias's gradients to, if anything."""
    layer, needed = ctx.layer, ctx.needs_input_grad[1:]
    if len(tensors) == 2 and _takes_one_call(layer, tensors[0], tensors[1], gradient):
        with contextlib.suppress(NotImplementedError):
            found: Gradients = _networks().gradients_at_once(
                layer, (*tensors, gradient), needed, dtype
            )
            return found
    return gradients(_run_backward, layer, tensors, gradient, needed)


@functools.cache
def _networks() -> Any:
    """They take a second to import, which inference need not pay."""
    return importlib.import_module("._backward", __package__)


def _takes_one_call(layer: Layer, x: Tensor, weight: Tensor, gradient: Tensor) -> bool:
    return (
        layer.operation in (Operation.CONV, Operation.CONV_TRANSPOSE)
        and not (is_grad_enabled() or is_compiling() or mode_obstacle())
        and all(type(each) in PLAIN for each in (x, weight, gradient))
        and torch._C._has_storage(gradient)  # a batched one has none
        and gradient.layout == torch.strided
        and x.dim() == weight.dim()
        and x.numel() > 0
        and takes_weight_gradient(x)
        and not _may_gain_by_a_transform(layer, gradient, weight)
    )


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
