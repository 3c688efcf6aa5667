"""Fake tensors whose sizes are symbols."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._layer import Sizes
from .._network.sizes import hint


def order_of(tensor: Tensor) -> Sizes:
    """The axes from the finest stride on. One that has one cell, or repeats one, keeps its
    row-major place."""
    sizes, strides = tensor.shape, tensor.stride()
    row_major = range(len(sizes) - 1, -1, -1)
    free = [axis for axis in row_major if sizes[axis] > 1 and strides[axis]]
    order = sorted(free, key=strides.__getitem__)
    for place, axis in enumerate(row_major):
        if axis not in free:
            order.insert(place, axis)
    return tuple(order)


def dense(shape: Sequence[Any], order: Sizes, dtype: torch.dtype, device: torch.device) -> Tensor:
    strides, stride = [1] * len(order), 1
    for axis in order:
        strides[axis], stride = stride, stride * (shape[axis] if hint(shape[axis]) else 1)
    return torch.empty_strided(shape, strides, dtype=dtype, device=device)


def convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *geometry: Any) -> Tensor:
    """PyTorch's own picks a kernel by the sizes, and the trace would hold only where that choice
    does. So it is asked about the present sizes alone, which checks them and gives the layout."""
    present = [None if each is None else _at_present(each) for each in (x, weight, bias)]
    numbers = [[*map(hint, each)] if isinstance(each, list) else hint(each) for each in geometry]
    example = torch.ops.aten.convolution(*present, *numbers)

    *axes, transposed, output_padding, groups = geometry
    channels = weight.shape[0] if transposed else weight.shape[1] * groups
    torch._check(x.shape[1] == channels, lambda: f"expected {channels} channels, not {x.shape[1]}")
    shape = [x.shape[0], weight.shape[1] * groups if transposed else weight.shape[0]]
    for i, (size, kernel) in enumerate(zip(x.shape[2:], weight.shape[2:], strict=True)):
        stride, padding, dilation, extra = (each[i % len(each)] for each in (*axes, output_padding))
        reach = dilation * (kernel - 1) + 1 - 2 * padding
        shape += [
            (size - 1) * stride + reach + extra if transposed else (size - reach) // stride + 1
        ]
    return dense(shape, order_of(example), example.dtype, example.device)


def _at_present(tensor: Tensor) -> Tensor:
    sizes, strides = ([*map(hint, each)] for each in (tensor.shape, tensor.stride()))
    return torch.empty_strided(sizes, strides, dtype=tensor.dtype, device=tensor.device)
