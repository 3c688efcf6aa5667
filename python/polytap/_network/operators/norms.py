"""Norms and reductions."""

from typing import Any

import torch

from ..._layer import Sizes
from ..._layer import StepKind as Step
from ..graph import Graph, Value, require
from ..nodes import Kind
from .pointwise import by_channel
from .table import translates


@translates("batch_norm")
def _batch_norm(
    g: Graph,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    training: bool,
    _momentum: float,
    eps: float,
    _cudnn: bool,
) -> Value:
    require(not training, "it is in training mode")
    deviation = g.step(Step.SQRT, g.step(Step.ADD, g.cast(variance), eps))
    gain = g.step(Step.DIVIDE_INTO, deviation, weight or 1)
    shift = g.step(Step.SUBTRACT_FROM, g.step(Step.MULTIPLY, gain, mean), bias or 0)
    gain, shift = (g.reshape(each, mean.shape) for each in (gain, shift))
    return _affine(g, x, by_channel(g, gain, x.rank), by_channel(g, shift, x.rank))


@translates("instance_norm")
def _instance_norm(
    g: Graph,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Any,
    variance: Any,
    own_statistics: bool,
    momentum: float,
    eps: float,
    cudnn: bool,
) -> Value:
    if not own_statistics:
        return _batch_norm(g, x, weight, bias, mean, variance, False, momentum, eps, cudnn)
    require(mean is None and variance is None, "it updates its running statistics")
    return _group_norm(g, x, x.shape[1], weight, bias, eps, cudnn)


@translates("group_norm")
def _group_norm(
    g: Graph, x: Value, groups: Any, weight: Any, bias: Any, eps: float, _cudnn: bool
) -> Value:
    x = g.reshape(x, (x.shape[0], g.fixed(x.shape[1]), *x.shape[2:]))
    y = g.node(Kind.GROUP_NORM, x, groups=g.fixed(groups), values=(eps, 0.0))
    return _affine(g, y, *(each and by_channel(g, each, x.rank) for each in (weight, bias)))


@translates("layer_norm")
def _layer_norm(
    g: Graph, x: Value, sizes: Any, weight: Any, bias: Any, eps: float, _cudnn: bool
) -> Value:
    axes = tuple(range(x.rank - len(sizes), x.rank))
    return _affine(g, g.node(Kind.LAYER_NORM, x, axes=axes, values=(eps, 0.0)), weight, bias)


@translates("rms_norm")
def _rms_norm(g: Graph, x: Value, sizes: Any, weight: Any, eps: float | None) -> Value:
    if eps is None:
        require(x.dtype == torch.float32, "its default eps differs among PyTorch's versions")
        eps = torch.finfo(x.dtype).eps
    axes = tuple(range(x.rank - len(sizes), x.rank))
    return _affine(g, g.node(Kind.RMS_NORM, x, axes=axes, values=(eps, 0.0)), weight, None)


def _affine(g: Graph, y: Value, weight: Value | None, bias: Value | None) -> Value:
    y = g.step(Step.MULTIPLY, y, weight) if weight else y
    return g.step(Step.ADD, y, bias) if bias else y


@translates("_weight_norm")
def _weight_norm(g: Graph, direction: Value, length: Value, dim: int) -> Value:
    """A `dim` of -1 stands for none at all."""
    others = [axis for axis in range(direction.rank) if dim == -1 or axis != direction.axis(dim)]
    require(others and dim >= -1, f"its dim is {dim}")
    require(dim == -1 or length.rank == direction.rank, "its tensors differ in rank")
    gain = g.step(Step.DIVIDE_INTO, _length(g, direction, tuple(others)), length)
    return g.step(Step.MULTIPLY, direction, gain)


@translates("linalg_vector_norm")
def _vector_norm(g: Graph, x: Value, order: Any, dims: Any, keep: bool, _dtype: Any) -> Value:
    require(g.fixed(order) in (1, 2), f"its order is {order}")
    if order == 1:
        return _reduce(g, g.step(Step.ABS, x), dims, keep, None, kind=Kind.SUM)
    y = g.cast(_length(g, x, _axes(x, dims)), g.result.dtype)
    return y if keep else g.reshape(y, g.shape_of(g.result))


def _length(g: Graph, x: Value, axes: Sizes) -> Value:
    return g.step(Step.SQRT, g.node(Kind.SUM, g.step(Step.SQUARE, g.cast(x)), axes=axes))


@translates("sum.dim_IntList", kind=Kind.SUM)
@translates("mean.dim", kind=Kind.MEAN)
def _reduce(g: Graph, x: Value, dims: Any, keep: bool, _dtype: Any, *, kind: Kind) -> Value:
    y = g.node(kind, g.cast(x, g.result.dtype), axes=_axes(x, dims))
    return y if keep else g.reshape(y, g.shape_of(g.result))


@translates("sum", kind=Kind.SUM)
@translates("mean", kind=Kind.MEAN)
def _reduce_all(g: Graph, x: Value, dtype: Any, *, kind: Kind) -> Value:
    return _reduce(g, x, None, False, dtype, kind=kind)


def _axes(x: Value, dims: Any) -> Sizes:
    return tuple(sorted(map(x.axis, dims)) if dims else range(len(x.known)))
