"""A layer's gradients. The input's is the dual operation, and the weight's an operation of its own.
All of it is made of differentiable calls, so it has gradients in its turn."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _aten
from ._hooks import gpu_conv_precision
from ._hopper import is_hopper
from ._layer import WEIGHT_GRADIENTS, Layer, Operation, PaddingMode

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
        if layer.operation in WEIGHT_GRADIENTS:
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
        of_a = _of_left(run, left, right, gradient).reshape(a.shape)
    return [of_b, of_a, None]


def _of_left(run: Run, a: Tensor, b: Tensor, gradient: Tensor) -> Tensor:
    """On a GPU cuBLAS is the faster. Several batch axes may not merge as polytap needs."""
    layer = Layer(Operation.MATMUL_WEIGHT_GRADIENT)
    if b.is_cuda or gradient.dim() > 3 or not takes_weight_gradient(b):
        return _aten.weight_gradient(layer, b, a, gradient)
    return run(layer, b, a.detach(), None, gradient)


def _of_convolution(
    run: Run, layer: Layer, x: Tensor, weight: Tensor, gradient: Tensor, needed: Sequence[bool]
) -> Gradients:
    unbatched = x.dim() == layer.rank + 1
    if unbatched:
        x, gradient = x.unsqueeze(0), gradient.unsqueeze(0)
    of_x = _of_input(run, layer, gradient, weight, x.shape[2:]) if needed[0] else None
    of_weight = _of_weight(run, layer, x, weight, gradient) if needed[1] else None
    of_bias = gradient.sum([0, *range(2, gradient.dim())]) if needed[2] else None
    return [of_x.squeeze(0) if unbatched and of_x is not None else of_x, of_weight, of_bias]


def dual_of(layer: Layer, sizes: Sequence[Any], kernel: Sequence[Any]) -> tuple[Layer, list[int]]:
    """The layer that takes the output's gradient to that of an input of these sizes, and the axes
    on which its result is too long."""
    if layer.operation == Operation.CONV_TRANSPOSE:
        return _as_convolution(layer), []
    # A convolution's dual is lengthened by the inputs that its stride left over.
    ends, too_long = list(layer.padding_end), []
    for i, (size, stride) in enumerate(zip(sizes, layer.stride, strict=True)):
        if type(size) is int:
            span = layer.dilation[i] * (int(kernel[i]) - 1) + 1
            ends[i] -= (size + layer.padding[i] + ends[i] - span) % stride
        elif stride > 1:  # a symbolic size: more than it can need, so that one graph serves all
            ends[i] -= stride
            too_long.append(i)
    dual = layer._replace(
        operation=Operation.CONV_TRANSPOSE, padding_end=tuple(ends), output_padding=(0,) * len(ends)
    )
    return dual, too_long


def weight_gradient_of(layer: Layer) -> Layer:
    """A transposed layer's takes the output's gradient for its input, and the other way round."""
    return _as_convolution(layer)._replace(operation=Operation.CONV_WEIGHT_GRADIENT)


def _as_convolution(layer: Layer) -> Layer:
    if layer.operation == Operation.CONV:
        return layer
    ends = tuple(a - b for a, b in zip(layer.padding_end, layer.output_padding, strict=True))
    return layer._replace(operation=Operation.CONV, padding_end=ends, output_padding=())


def _of_input(
    run: Run, layer: Layer, gradient: Tensor, weight: Tensor, sizes: Sequence[Any]
) -> Tensor:
    dual, too_long = dual_of(layer, sizes, weight.shape[2:])
    result = run(dual, gradient, weight, None)
    for i in too_long:
        result = result.narrow(2 + i, 0, sizes[i])
    return result


def _of_weight(run: Run, layer: Layer, x: Tensor, weight: Tensor, gradient: Tensor) -> Tensor:
    if layer.operation == Operation.CONV_TRANSPOSE:
        x, gradient = gradient, x
    if not takes_weight_gradient(x):
        return _aten.weight_gradient(weight_gradient_of(layer), x, weight, gradient)
    return run(weight_gradient_of(layer), x, weight.detach(), None, gradient)


def takes_weight_gradient(x: Tensor) -> bool:
    """Where polytap's is known to be faster than ATen's."""
    return _beats_cudnn(x.device, x.dtype) if x.is_cuda else x.dtype == torch.float32


def _beats_cudnn(device: torch.device, dtype: torch.dtype) -> bool:
    on_tensor_cores = dtype != torch.float32 or gpu_conv_precision() == "tf32"
    return on_tensor_cores and is_hopper(device)


def _of_weight_gradient(
    run: Run, layer: Layer, tensors: Sequence[Any], upstream: Tensor, needed: Sequence[bool]
) -> Gradients:
    """It is linear in each of its two tensors, with `upstream` in the weight's place."""
    x, gradient = tensors[0], tensors[3]
    forward = layer._replace(operation=Operation.CONV if layer.rank else Operation.MATMUL)
    of_input = _of_convolution if layer.rank else _of_matmul
    of_x = of_input(run, forward, x, upstream, gradient, (needed[0], False, False))[0]
    of_gradient = run(forward, x, upstream, None) if needed[3] else None
    return [of_x, torch.zeros_like(upstream) if needed[1] else None, None, of_gradient]
