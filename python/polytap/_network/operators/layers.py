"""Convolutions, matrix products, and polytap's own operator."""

from dataclasses import replace
from typing import Any

from ..._layer import Layer, Operation, Step, StepKind
from ..._operator import decode
from ..graph import Graph, Value, require
from ..nodes import Kind, Node
from ..sizes import same
from .pointwise import by_channel
from .table import translates
from .windows import per_axis, with_batch, without_batch


@translates("convolution")
def _convolution(
    g: Graph,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: Any,
) -> Value:
    rank = weight.rank - 2
    layer = Layer(
        Operation.CONV_TRANSPOSE if transposed else Operation.CONV,
        rank,
        groups=g.fixed(groups),
        stride=per_axis(g, stride, rank),
        dilation=per_axis(g, dilation, rank),
        padding=per_axis(g, padding, rank),
        padding_end=per_axis(g, padding, rank),
        output_padding=per_axis(g, output_padding, rank) if transposed else (),
    )
    return _sum(g, layer, x, weight, bias)


def _sum(g: Graph, layer: Layer, x: Value, weight: Value, bias: Value | None) -> Value:
    if layer.operation == Operation.MATMUL:
        return g.node(Kind.MATMUL, weight, x)
    return layer_node(g, layer, *filter(None, (x, weight, bias)))


def layer_node(g: Graph, layer: Layer, *inputs: Value, **others: Any) -> Value:
    fields = {name: field for name, field in layer._asdict().items() if name in Node._fields}
    return g.node(Kind[layer.operation.name], *inputs, **fields, **others)


@translates("polytap::layer")
def _own_layer(
    g: Graph, x: Value, weight: Value, bias: Any, operands: list[Value], *code: Any
) -> Value:
    layer = decode(*g.fixed(code))
    require(layer.operation != Operation.MATMUL_WEIGHT_GRADIENT, "a network has no such gradient")
    if layer.operation == Operation.CONV_WEIGHT_GRADIENT:
        return layer_node(g, layer, x, operands[0], window=g.fixed(weight.shape[2:]))
    if layer.rank:
        x = with_batch(g, x, layer.rank)
        operands = [by_channel(g, t, x.rank) if t.rank == 1 else t for t in operands]
    for step in layer.before:
        x = _apply(g, step, x, operands)
    y = _sum(g, layer, g.cast(x, weight.dtype), weight, bias)
    for step in layer.then:
        y = _apply(g, step, y, operands)
    return without_batch(g, g.cast(y, weight.dtype))


def _apply(g: Graph, step: Step, v: Value, operands: list[Value]) -> Value:
    if step.kind == StepKind.GROUP_NORM:
        return g.node(Kind.GROUP_NORM, v, groups=step.groups, values=(step.values[0], 0.0))
    if step.kind in (StepKind.MAX_POOL, StepKind.AVG_POOL):
        stride = step.stride or step.window
        return g.node(Kind[step.kind.name], v, window=step.window, stride=stride)
    tensors = [operands[index] for index in step.operands]
    return g.step(step.kind, v, *tensors, *step.values[len(tensors) :])


@translates("mm", "bmm")
def _product(g: Graph, a: Value, b: Value) -> Value:
    return _unfolded_product(g, a, b, None)


@translates("addmm")
def _linear(g: Graph, bias: Value, a: Value, b: Value, beta: Any, alpha: Any) -> Value:
    require(g.fixed([beta, alpha]) == (1, 1), "it scales its terms")
    if bias.rank > 1:
        return g.step(StepKind.ADD, g.node(Kind.MATMUL, a, b), bias)
    return _unfolded_product(g, a, b, bias)


def _unfolded_product(g: Graph, a: Value, b: Value, bias: Value | None) -> Value:
    """torch.matmul folds batch axes together and unfolds the product. Multiplying the tensors as
    they were needs no copy of them, and lets the steps after the product fuse with it."""
    left, right = a.unreshaped or a, b if b.rank == 2 else b.unreshaped or b
    kept = a.rank - 1  # of the last axes
    folded = (
        a.rank < left.rank <= 4
        and same(left.shape[-kept:], a.shape[-kept:])
        and same(right.shape[-2:], b.shape[-2:])
        and (b.rank == 2 or same(left.shape[:-2], right.shape[:-2]))
        and None not in left.shape
    )
    a, b = (left, right) if folded else (a, b)
    y = g.node(Kind.MATMUL, a, b)
    y = g.step(StepKind.ADD, y, bias) if bias else y
    return g.reshape(replace(y, shape=(*a.shape[:-1], b.shape[-1])), g.shape_of(g.result))
