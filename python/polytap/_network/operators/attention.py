"""Attention with heads too wide for PyTorch's fast kernels, as in the middle of a VAE."""

from typing import Any

import torch

from ..._hopper import has_wgmma
from ..graph import Graph, Value, require
from ..nodes import Kind
from .table import translates

_WIDTHS = range(257, 513)  # up to 256 channels, PyTorch has FlashAttention and cuDNN


@translates("scaled_dot_product_attention")
def _attention(
    g: Graph,
    q: Value,
    k: Value,
    v: Value,
    mask: Any,
    dropout: Any,
    causal: Any,
    scale: Any,
    *_: Any,
) -> Value:
    require(mask is None and not g.fixed(causal), "it has a mask")
    require(
        q.dtype != torch.float32 and has_wgmma(g.result.device) and g.fixed(q.shape[-1]) in _WIDTHS,
        "polytap takes only 16-bit heads of 257 to 512 channels, on a Hopper GPU",
    )
    require(g.fixed(dropout) == 0, "it has dropout")
    pairs = zip((*q.shape[:2], *v.shape), (*k.shape[:2], *k.shape), strict=False)
    require(
        q.rank == k.rank == v.rank == 4 and all(g.holds(a == b) for a, b in pairs),
        "its tensors are not all samples x heads x tokens x channels",
    )
    require(torch.backends.cuda.mem_efficient_sdp_enabled(), "sdpa_kernel() has chosen its kernel")
    scale = g.fixed(q.shape[3]) ** -0.5 if scale is None else g.number(scale)
    return g.node(Kind.ATTENTION, q, k, v, values=(scale, 0.0))
