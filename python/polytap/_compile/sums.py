"""Recognises the sums that chains grow from: convolutions, and products with a small inner size.
As in patterns.py, a reader has the signature of the PyTorch function that it is named for."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from torch.fx import Node

from .._conv import sized_conv_layer, transposed_layer
from .._layer import Layer, Operation, StepKind
from .._operator import LAYER, decode
from .._spelling import Pointwise, Spelled
from .nodes import (
    NoMatch,
    constant,
    emit,
    hint,
    is_in_place,
    is_tensor,
    literal,
    name_of,
    read,
    require,
    value_of,
)

# Up to here, writing the output takes longer than multiplying, which is where polytap can gain.
_LARGEST_INNER_SIZE = 64


class Sum(NamedTuple):
    layer: Layer
    input: Node
    weight: Node
    bias: Node | None = None
    then: tuple[Spelled, ...] = ()


def match_sum(node: Node) -> Sum | None:
    reader = _own_operator if node.target is LAYER else _READERS.get(name_of(node))
    with contextlib.suppress(NoMatch):
        if reader and is_tensor(node):
            return read(reader, node, node)
    return None


def _cast(node: Node, *tensors: Any) -> list[Any]:
    """Under autocast, the result's type is the one to compute in."""
    require(all(tensor is None or is_tensor(tensor) for tensor in tensors))
    dtype = value_of(node).dtype
    return [
        each if each is None or value_of(each).dtype == dtype else emit(node, "to", each, dtype)
        for each in tensors
    ]


def _conv(
    rank: int,
    node: Node,
    input: Node,
    weight: Node,
    bias: Node | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
) -> Sum:
    tensors = _cast(node, input, weight, bias)
    stride, padding, dilation, groups = constant((stride, padding, dilation, groups))
    sizes = constant(value_of(weight).shape) if padding == "same" else ()
    return Sum(sized_conv_layer(rank, sizes, stride, padding, dilation, groups, "zeros"), *tensors)


def _conv_transpose(
    rank: int,
    node: Node,
    input: Node,
    weight: Node,
    bias: Node | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: Any = 1,
    dilation: Any = 1,
) -> Sum:
    tensors = _cast(node, input, weight, bias)
    geometry = constant((stride, padding, output_padding, dilation, groups))
    return Sum(transposed_layer(rank, *geometry), *tensors)


def _matmul(node: Node, input: Node, other: Node) -> Sum:
    require(is_tensor(input) and is_tensor(other) and not is_in_place(node))
    a, b = value_of(input), value_of(other)
    require(2 <= a.dim() <= 4 and 2 <= b.dim() <= 4)
    rows, inner, columns = hint(a.shape[-2]), hint(a.shape[-1]), hint(b.shape[-1])
    require(inner <= _LARGEST_INNER_SIZE and min(rows, columns) >= 2 * inner)
    require(not _reaches_softmax(node))
    return Sum(Layer(Operation.MATMUL), *_cast(node, other, input))


def _reaches_softmax(node: Node) -> bool:
    """Inductor turns attention into one kernel, and must see all of it to do so."""
    for _ in range(6):
        node = next(iter(node.users), node)
        if name_of(node) == "softmax":
            return True
    return False


def _linear(node: Node, input: Node, weight: Node, bias: Node | None = None) -> Sum:
    require(is_tensor(weight) and value_of(weight).dim() == 2)
    product = _matmul(node, input, emit(node, "t", weight))
    if bias is None:
        return product
    (bias,) = _cast(node, bias)
    require(value_of(bias).dim() == 1)
    return product._replace(then=(Pointwise(StepKind.ADD, (bias,)),))


def _own_operator(
    node: Node, input: Node, weight: Node, bias: Any, operands: list[Node], *code: Any
) -> Sum:
    """A call of polytap's own functions or modules."""
    require(not code[1])
    layer = decode(literal(code[0]), ())
    require(not layer.before and not layer.then and value_of(weight).dim() > 1)
    require(value_of(input).dim() > 1 and (layer.rank or value_of(node).dim() <= 4))
    return Sum(layer, *_cast(node, input, weight, bias))


_READERS: dict[str, Callable[..., Sum]] = {
    **{f"conv{rank}d": partial(_conv, rank) for rank in (1, 2, 3)},
    **{f"conv_transpose{rank}d": partial(_conv_transpose, rank) for rank in (1, 2, 3)},
    **dict.fromkeys(("matmul", "mm", "bmm"), _matmul),
    "linear": _linear,
}
