"""polytap.h's layer and step, as hashable values. convert.c reads their fields by position."""

from enum import IntEnum
from typing import Any, NamedTuple

Sizes = tuple[int, ...]


class Operation(IntEnum):
    CONV = 0
    CONV_TRANSPOSE = 1
    MATMUL = 2
    # On (input, the weight for its layout alone, None, the output's gradient).
    CONV_WEIGHT_GRADIENT = 3
    MATMUL_WEIGHT_GRADIENT = 5


MATMULS = Operation.MATMUL, Operation.MATMUL_WEIGHT_GRADIENT
WEIGHT_GRADIENTS = Operation.CONV_WEIGHT_GRADIENT, Operation.MATMUL_WEIGHT_GRADIENT


class Math(IntEnum):
    FP32 = 0
    FMA = 1
    TF32 = 2


class PaddingMode(IntEnum):
    ZEROS = 0
    REFLECT = 1
    REPLICATE = 2
    CIRCULAR = 3


class StepKind(IntEnum):
    ADD = 1
    MULTIPLY = 2
    CLAMP = 3
    RELU = 4
    LEAKY_RELU = 5
    ELU = 6
    SIGMOID = 7
    TANH = 8
    SILU = 9
    GELU = 10
    GELU_TANH = 11
    MISH = 12
    HARDSWISH = 13
    SNAKE = 14
    SUBTRACT = 15
    SUBTRACT_FROM = 16
    DIVIDE = 17
    DIVIDE_INTO = 18
    GLU = 19
    ABS = 20
    SQUARE = 21
    SQRT = 22
    EXP = 23
    SIN = 24
    ADD_PRODUCT = 25
    RELU_GRADIENT = 26
    LEAKY_RELU_GRADIENT = 27
    ELU_GRADIENT = 28
    SIGMOID_GRADIENT = 29
    TANH_GRADIENT = 30
    SILU_GRADIENT = 31
    GELU_GRADIENT = 32
    GROUP_NORM = 64
    MAX_POOL = 96
    AVG_POOL = 97


class Step(NamedTuple):
    kind: StepKind
    operands: tuple[int, ...] = ()
    values: tuple[float, ...] = ()
    groups: int = 0
    window: Sizes = ()
    stride: Sizes = ()


class Layer(NamedTuple):
    """output = then(operation(pad(before(input)), weight) + bias)."""

    operation: Operation
    rank: int = 0
    padding_mode: PaddingMode = PaddingMode.ZEROS
    groups: int = 1
    stride: Sizes = ()
    dilation: Sizes = ()
    padding: Sizes = ()
    padding_end: Sizes = ()
    output_padding: Sizes = ()
    before: tuple[Step, ...] = ()
    then: tuple[Step, ...] = ()


_FIELDS = Layer._fields


def _replace(layer: Layer, **changes: Any) -> Layer:
    """As a named tuple's own, which the Dynamo of older PyTorch releases cannot trace."""
    return Layer(**{**{name: layer[i] for i, name in enumerate(_FIELDS)}, **changes})


Layer._replace = _replace  # type: ignore[assignment, method-assign]
