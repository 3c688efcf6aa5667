"""Pads, pools and upsamplings, which act on a tensor's last axes."""

from dataclasses import replace
from typing import Any

from ..._layer import PaddingMode, Sizes
from ..graph import Graph, Value, require
from ..nodes import Interpolation, Kind
from ..sizes import same, settled
from .table import translates
from .views import cut


@translates("pad")
def _pad(g: Graph, x: Value, amounts: Any, mode: str, fill: Any) -> Value:
    fields = {
        "padding_mode": PaddingMode.ZEROS if mode == "constant" else PaddingMode[mode.upper()],
        "values": (float(g.fixed(fill or 0)), 0.0),
    }
    pairs = zip(amounts[::2], amounts[1::2], strict=True)
    for axis, pair in zip(reversed(range(x.rank)), pairs, strict=False):
        start, end = map(settled, pair)
        crops = g.holds(start < 0), g.holds(end < 0)
        if any(crops):
            require(mode == "constant", f"it crops in {mode} mode")
            x = cut(g, x, axis, -start if crops[0] else 0, end if crops[1] else None)
            start, end = 0 if crops[0] else start, 0 if crops[1] else end
        # With no sizes to refer to, a varying amount is a symbol, which a convolution can take in.
        sizeless = replace(x, shape=(None,) * x.rank)
        bounds = {"start": g.size(start, sizeless), "end": g.size(end, sizeless)}
        if any(bounds.values()):
            x = g.node(Kind.PAD, x, axis=axis, **bounds, **fields)
    return x


@translates("constant_pad_nd")
def _constant_pad(g: Graph, x: Value, amounts: Any, fill: Any) -> Value:
    return _pad(g, x, amounts, "constant", fill)


def per_axis(g: Graph, numbers: Any, rank: int) -> Sizes:
    fixed: Sizes = g.fixed(numbers if isinstance(numbers, list | tuple) else [numbers])
    return fixed * rank if len(fixed) == 1 else fixed


@translates("max_pool1d", rank=1)
@translates("max_pool2d", rank=2)
@translates("max_pool3d", rank=3)
def _max_pool(
    g: Graph, x: Value, window: Any, stride: Any, pad: Any, dilation: Any, ceil: bool, *, rank: int
) -> Value:
    fields = {"dilation": per_axis(g, dilation, rank), "ceil_mode": ceil}
    return _pool(g, Kind.MAX_POOL, rank, x, (window, stride or window, pad), fields)


@translates("avg_pool1d", rank=1)
@translates("avg_pool2d", rank=2)
@translates("avg_pool3d", rank=3)
def _average_pool(
    g: Graph,
    x: Value,
    window: Any,
    stride: Any,
    pad: Any,
    ceil: bool,
    padding_counts: bool,
    divisor: int | None = None,
    *,
    rank: int,
) -> Value:
    require(divisor is None, "it has a divisor_override")
    fields = {"ceil_mode": ceil, "padding_counts": padding_counts}
    return _pool(g, Kind.AVG_POOL, rank, x, (window, stride or window, pad), fields)


@translates("adaptive_avg_pool1d", rank=1)
@translates("adaptive_avg_pool2d", rank=2)
@translates("adaptive_avg_pool3d", rank=3)
def _global_pool(g: Graph, x: Value, _: Any, *, rank: int) -> Value:
    require(same(g.result.shape[-rank:], [1] * rank), "its output has more than one pixel")
    return g.node(Kind.MEAN, x, axes=tuple(range(x.rank - rank, x.rank)))


def _pool(g: Graph, kind: Kind, rank: int, x: Value, geometry: Any, fields: Any) -> Value:
    window, stride, padding = (per_axis(g, each, rank) for each in geometry)
    fields |= {"window": window, "stride": stride, "padding": padding, "padding_end": padding}
    return without_batch(g, g.node(kind, with_batch(g, x, rank), **fields))


def with_batch(g: Graph, x: Value, rank: int) -> Value:
    """For operations that also take one sample, of `rank` spatial axes, without a batch axis."""
    return g.reshape(x, (1, *x.shape)) if x.rank == rank + 1 else x


def without_batch(g: Graph, y: Value) -> Value:
    return y if y.rank == g.result.dim() else g.reshape(y, g.shape_of(g.result))


@translates(*(f"upsample_nearest{rank}d.vec" for rank in "123"), how=Interpolation.NEAREST)
@translates(*(f"_upsample_nearest_exact{r}d.vec" for r in "123"), how=Interpolation.NEAREST_EXACT)
def _upsample(g: Graph, x: Value, sizes: Any, factors: Any, *, how: Interpolation) -> Value:
    lengths = x.shape[2:]
    if how >= Interpolation.LINEAR and x.dtype != g.result.dtype:
        x = g.cast(x)  # under autocast
    for i in range(len(lengths)):
        size = g.size(sizes[i], x, 2 + i) if sizes else 0
        factor = g.fixed(factors[i]) if factors else 0.0
        if factor % 1:  # some of PyTorch's kernels ignore it if the size stays or just doubles
            old, new = lengths[i], g.result.shape[2 + i]
            unclear = g.holds(new == old) or (
                how == Interpolation.NEAREST and g.holds(new == 2 * old)
            )
            require(
                not unclear or g.holds(old == 1),
                f"PyTorch's kernels disagree on a factor of {factor}",
            )
        x = g.node(Kind.UPSAMPLE, x, axis=2 + i, size=size, values=(factor, 0.0), interpolation=how)
    return x


@translates("upsample_linear1d.vec", "upsample_bilinear2d.vec", "upsample_trilinear3d.vec")
def _interpolate(g: Graph, x: Value, sizes: Any, align_corners: bool, factors: Any) -> Value:
    how = Interpolation.LINEAR_ALIGN_CORNERS if align_corners else Interpolation.LINEAR
    return _upsample(g, x, sizes, factors, how=how)
