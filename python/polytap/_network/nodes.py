"""polytap.h's tensors and nodes, as values. network.c reads a Node's fields by position."""

from enum import IntEnum
from typing import NamedTuple

import torch

from .._layer import Math, PaddingMode, Sizes, StepKind

ANY_SIZE = -1
VERY_END = 2**63 - 1


def size_of_axis(axis: int) -> int:
    return -(2**63) + 1 + axis


def symbol(index: int) -> int:
    return size_of_axis(8) + index


class Role(IntEnum):
    INPUT = 0
    PARAMETER = 1
    BORROWED = 3


class Kind(IntEnum):
    CONV = 1
    CONV_TRANSPOSE = 2
    MATMUL = 3
    POINTWISE = 4
    CAST = 5
    PAD = 6
    SLICE = 7
    CONCATENATE = 8
    UPSAMPLE = 9
    PERMUTE = 10
    RESHAPE = 11
    EXPAND = 12
    MAX_POOL = 13
    AVG_POOL = 14
    SUM = 15
    MEAN = 16
    GROUP_NORM = 17
    LAYER_NORM = 18
    RMS_NORM = 19
    CONV_WEIGHT_GRADIENT = 20
    ATTENTION = 21


class Interpolation(IntEnum):
    NEAREST = 0
    NEAREST_EXACT = 1
    LINEAR = 2
    LINEAR_ALIGN_CORNERS = 3


class Source(NamedTuple):
    """A tensor that the network is given."""

    role: Role
    name: str
    sizes: Sizes
    dtype: torch.dtype


class Node(NamedTuple):
    kind: Kind
    inputs: tuple[int, ...]
    name: str
    step: StepKind = StepKind.ADD
    values: tuple[float, float] = (0.0, 0.0)
    dtype: int = 0
    math: Math = Math.FP32
    padding_mode: PaddingMode = PaddingMode.ZEROS
    groups: int = 1
    window: Sizes = ()
    stride: Sizes = ()
    dilation: Sizes = ()
    padding: Sizes = ()
    padding_end: Sizes = ()
    output_padding: Sizes = ()
    ceil_mode: bool = False
    padding_counts: bool = False
    axis: int = 0
    start: int = 0
    end: int = 0
    size: int = 0
    interpolation: Interpolation = Interpolation.NEAREST
    axes: Sizes = ()
    sizes: Sizes = ()
