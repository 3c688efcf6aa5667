"""The matrix product, with torch.matmul's broadcasting."""

import math

import torch
from torch import Tensor
from torch.compiler import is_compiling

from ._layer import Layer, Operation
from ._run import run

_LAYER = Layer(Operation.MATMUL)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """As torch.matmul. Made for products whose inner size is small."""
    try:
        if not is_compiling() or max(a.dim(), b.dim()) <= 4:  # a graph cannot try
            return run(_LAYER, b, a, None)
    except NotImplementedError:
        if max(a.dim(), b.dim()) <= 4:
            raise
    # The library walks two batch axes. Merging more than that can take a copy.
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    product = run(_LAYER, _with_one_batch_axis(b, batch), _with_one_batch_axis(a, batch), None)
    return product.view(*batch, *product.shape[1:])


def _with_one_batch_axis(matrices: Tensor, batch: torch.Size) -> Tensor:
    if matrices.dim() <= 2:
        return matrices
    matrix = matrices.shape[-2:]
    return matrices.expand(*batch, *matrix).reshape(math.prod(batch), *matrix)
