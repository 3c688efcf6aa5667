"""A layer's gradients. The input's is the dual operation, and the weight's an operation of its own.
All of it is made of differentiable calls, so it has gradients in its turn."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _aten
from ._layer import Layer, Operation, PaddingMode

Run = Callable[..., Tensor]  # (layer, input, weight, bias, *operands), on polytap's kernels
Gradients = list[Tensor | None]


def is_chain(layer: Layer) -> bool:
    """Otherwise the layer's gradients need only its input and its weight."""
    return bool(layer.before or layer.then or layer.padding_mode != PaddingMode.ZEROS)


def gradients(
    run: Run, layer: Layer, tensors: Sequence[Any], gradient: Tensor, needed: Sequence[bool]
) -> Gradients:
    """Those of (input, weight, bias, *operands) that are `needed`, given the output's."""
    with torch.autocast(gradient.device.type, enabled=False):
        if layer.operation == Operation.CONV_WEIGHT_GRADIENT:
            return _of_weight_gradient(run, layer, tensors, gradient, needed)
        if layer.rank and tensors[0].numel() == 0:  # the dual may not be a valid layer
            if not is_chain(layer):
                tensors = *tensors[:2], gradient.new_empty(gradient.shape[-layer.rank - 1])
            pairs = zip(tensors, needed, strict=True)
            return [torch.zeros_like(tensor) if need else None for tensor, need in pairs]
        if is_chain(layer):
            return _of_chain(run, layer, tensors, gradient, needed)
        if layer.operation == Operation.MATMUL:
            return _of_matmul(run, layer, tensors[0], tensors[1], gradient, needed)
        return _of_convolution(run, layer, tensors[0], tensors[1], gradient, needed)


def _of_chain(
    run: Run, layer: Layer, tensors: Sequence[Any], gradient: Tensor, needed: Sequence[bool]
) -> Gradients:
    """The fused call kept nothing, so the chain is run again, step by step."""
    twice = torch.is_grad_enabled()
    with torch.enable_grad():
        # Each use gets a tensor of its own: a residual may be the input, or lie upstream of it.
        uses: list[Any] = [
            t if t is None else t.view_as(t) if twice else t.detach().requires_grad_(need)
            for t, need in zip(tensors, needed, strict=True)
        ]
        output = _aten.compute(layer, uses, run)
    wanted = [use for use, need in zip(uses, needed, strict=True) if need]
    found = iter(torch.autograd.grad(output, wanted, gradient, create_graph=twice))
    return [next(found) if need else None for need in needed]


def _of_matmul(
    run: Run, layer: Layer, b: Tensor, a: Tensor, gradient: Tensor, needed: Sequence[bool]
) -> Gradients:
    left, right = a, b
    if b.dim() == 1:
        right, gradient = b.unsqueeze(1), gradient.unsqueeze(-1)
    if a.dim() == 1:
        left, gradient = a.unsqueeze(0), gradient.unsqueeze(-2)
    if gradient.dim() > 4:  # its batch axes must merge as the output's did
        gradient = gradient.contiguous()
    of_b = of_a = None
    if needed[0]:
        of_b = run(layer, gradient, left.mT, None).sum_to_size(right.shape).reshape(b.shape)
    if needed[1]:
        of_a = (gradient @ right.mT).sum_to_size(left.shape).reshape(a.shape)
    return [of_b, of_a, None]


def _of_convolution(
    run: Run, layer: Layer, x: Tensor, weight: Tensor, gradient: Tensor, needed: Sequence[bool]
) -> Gradients:
    unbatched = x.dim() == layer.rank + 1
    if unbatched:
        x, gradient = x.unsqueeze(0), gradient.unsqueeze(0)
    if layer.operation == Operation.CONV:
        of_x = _transposed(run, layer, gradient, weight, x.shape[2:]) if needed[0] else None
        of_weight = _of_weight(run, layer, x, weight, gradient) if needed[1] else None
    else:
        ends = tuple(a - b for a, b in zip(layer.padding_end, layer.output_padding, strict=True))
        dual = layer._replace(operation=Operation.CONV, padding_end=ends, output_padding=())
        of_x = run(dual, gradient, weight, None) if needed[0] else None
        of_weight = _of_weight(run, dual, gradient, weight, x) if needed[1] else None
    of_bias = gradient.sum([0, *range(2, gradient.dim())]) if needed[2] else None
    return [of_x.squeeze(0) if unbatched and of_x is not None else of_x, of_weight, of_bias]


def _transposed(
    run: Run, layer: Layer, gradient: Tensor, weight: Tensor, sizes: Sequence[Any]
) -> Tensor:
    """A convolution's dual, lengthened by the inputs that its stride left over."""
    ends, too_long = list(layer.padding_end), []
    for i, (size, stride) in enumerate(zip(sizes, layer.stride, strict=True)):
        if type(size) is int:
            span = layer.dilation[i] * (int(weight.shape[2 + i]) - 1) + 1
            ends[i] -= (size + layer.padding[i] + ends[i] - span) % stride
        elif stride > 1:  # a symbolic size: more than it can need, so that one graph serves all
            ends[i] -= stride
            too_long.append(i)
    dual = layer._replace(
        operation=Operation.CONV_TRANSPOSE, padding_end=tuple(ends), output_padding=(0,) * len(ends)
    )
    result = run(dual, gradient, weight, None)
    for i in too_long:
        result = result.narrow(2 + i, 0, sizes[i])
    return result


def _of_weight(run: Run, layer: Layer, x: Tensor, weight: Tensor, gradient: Tensor) -> Tensor:
    if not takes_weight_gradient(x):
        return _aten.weight_gradient(layer, x, weight, gradient)
    layer = layer._replace(operation=Operation.CONV_WEIGHT_GRADIENT)
    return run(layer, x, torch.empty_like(weight), None, gradient)


def takes_weight_gradient(x: Tensor) -> bool:
    """Where polytap's is known to be faster than ATen's."""
    return x.is_cpu and x.dtype == torch.float32


def _of_weight_gradient(
    run: Run, layer: Layer, tensors: Sequence[Any], upstream: Tensor, needed: Sequence[bool]
) -> Gradients:
    """It is linear in each of its two tensors, with `upstream` in the weight's place."""
    x, gradient = tensors[0], tensors[3]
    forward = layer._replace(operation=Operation.CONV)
    of_x = _transposed(run, forward, gradient, upstream, x.shape[2:]) if needed[0] else None
    of_gradient = run(forward, x, upstream, None) if needed[3] else None
    return [of_x, torch.zeros_like(upstream) if needed[1] else None, None, of_gradient]
