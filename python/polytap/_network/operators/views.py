"""Operations that only move or copy values. A network's values have no strides of their own."""

import itertools
import math
from typing import Any

import torch

from ..graph import Graph, Value, require
from ..nodes import VERY_END, Kind
from ..sizes import hint, same
from .table import translates


@translates("alias", "detach", "clone", "lift_fresh_copy")
def _copy(g: Graph, x: Value, *_: Any) -> Value:
    return x


@translates("_to_copy", "prims::convert_element_type")
def _cast(g: Graph, x: Value, *_: Any) -> Value:
    """A network's sum keeps its axes, so dropping them is a node that PyTorch's graph lacks. That
    must not come between the sum and its cast."""
    if x.unreshaped and getattr(g.entries[x.unreshaped.index], "kind", None) == Kind.SUM:
        return g.reshape(g.cast(x.unreshaped, g.result.dtype), x.shape)
    return x


@translates("copy")
def _copy_into(g: Graph, _: Value, source: Value, __: bool) -> Value:
    return _expand(g, source)


@translates(
    "view", "_unsafe_view", "reshape", "unsqueeze", "squeeze", "squeeze.dim", "squeeze.dims"
)
def _reshape(g: Graph, x: Value, *_: Any) -> Value:
    return g.reshape(x, g.shape_of(g.result))


@translates("expand")
def _expand(g: Graph, x: Value, *_: Any) -> Value:
    shape = g.shape_of(g.result)
    return x if same(shape, x.shape) else g.node(Kind.EXPAND, x, sizes=g.sizes(shape, x))


@translates("permute")
def _permute(g: Graph, x: Value, dims: Any) -> Value:
    return g.node(Kind.PERMUTE, x, axes=tuple(map(x.axis, dims))) if x.rank else x


@translates("transpose.int")
@translates("t", first=0, second=-1)
def _transpose(g: Graph, x: Value, first: int, second: int) -> Value:
    swapped = {x.axis(first): second, x.axis(second): first}
    return _permute(g, x, [swapped.get(axis, axis) for axis in range(x.rank)])


@translates("pixel_shuffle")
def _pixel_shuffle(g: Graph, x: Value, factor: int) -> Value:
    *batch, channels, height, width = x.shape
    parts = g.reshape(x, (math.prod(batch), channels // factor**2, factor, factor, height, width))
    return _reshape(g, _permute(g, parts, (0, 1, 4, 2, 5, 3)))


@translates("slice.Tensor")
def cut(g: Graph, x: Value, dim: int, start: Any, end: Any, step: Any = 1) -> Value:
    axis = x.axis(dim)
    # A bound of more than any size reaches the end, and must not be taken for a symbol.
    start = 0 if start is None else max(start, -(2**62)) if type(start) is int else start
    end = VERY_END if end is None or same([end], [x.shape[axis]]) else end
    end = max(end, -(2**62)) if type(end) is int else end
    bounds = {"start": g.size(start, x), "end": g.size(end, x)}
    return g.node(Kind.SLICE, x, axis=axis, stride=(g.fixed(step),), **bounds)


@translates("select.int")
def _select(g: Graph, x: Value, dim: int, index: Any) -> Value:
    end = None if g.holds(index == -1) else index + 1
    return _reshape(g, cut(g, x, dim, index, end))


@translates("split.Tensor", "split_with_sizes")
def _split(g: Graph, x: Value, _: Any, dim: int) -> list[Value]:
    ends = itertools.accumulate((part.shape[dim] for part in g.result), initial=0)
    return [cut(g, x, dim, *bounds) for bounds in itertools.pairwise(ends)]


@translates("unbind.int")
def _unbind(g: Graph, x: Value, dim: int) -> list[Value]:
    shapes = map(g.shape_of, g.result)
    return [g.reshape(cut(g, x, dim, i, i + 1), shape) for i, shape in enumerate(shapes)]


@translates("cat")
def _concatenate(g: Graph, parts: list[Value], dim: int) -> Value:
    result: torch.Tensor = g.result
    require(all(part.rank == result.dim() for part in parts), "it joins an empty vector")
    parts = [g.cast(part, result.dtype) for part in parts]
    return g.node(Kind.CONCATENATE, *parts, axis=parts[0].axis(dim))


@translates("slice_scatter")
def _write_slice(
    g: Graph, x: Value, part: Value, dim: int, start: Any, end: Any, step: Any
) -> Value:
    """What a write to a slice has become."""
    require(g.fixed(step) == 1 and hint(part.shape[dim]), "its slice is empty, or has gaps")
    parts = [] if same([start or 0], [0]) else [cut(g, x, dim, 0, start)]
    parts.append(part)
    if not (end is None or same([end], [VERY_END]) or same([end], [x.shape[dim]])):
        parts.append(cut(g, x, dim, end, None))
    return _concatenate(g, parts, dim)


@translates("select_scatter")
def _write_one(g: Graph, x: Value, part: Value, dim: int, index: Any) -> Value:
    shape = list(x.shape)
    shape[dim] = 1
    end = None if g.holds(index == -1) else index + 1
    return _write_slice(g, x, g.reshape(part, shape), dim, index, end, 1)


@translates("stack")
def _stack(g: Graph, parts: list[Value], dim: int) -> Value:
    shape = list(g.shape_of(g.result))
    shape[dim] = 1
    return _concatenate(g, [g.reshape(part, shape) for part in parts], dim)
