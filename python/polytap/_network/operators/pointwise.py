"""An operation that takes several steps does them in float32, so that it rounds only once."""

import math
from typing import Any

from ..._layer import StepKind as Step
from ..graph import Graph, Value, require
from .table import translates
from .views import cut


@translates("relu", kind=Step.RELU)
@translates("leaky_relu", kind=Step.LEAKY_RELU)
@translates("hardtanh", kind=Step.CLAMP)
@translates("sigmoid", kind=Step.SIGMOID)
@translates("tanh", kind=Step.TANH)
@translates("silu", kind=Step.SILU)
@translates("mish", kind=Step.MISH)
@translates("hardswish", kind=Step.HARDSWISH)
@translates("abs", kind=Step.ABS)
@translates("sqrt", kind=Step.SQRT)
@translates("exp", kind=Step.EXP)
@translates("sin", kind=Step.SIN)
def _step(g: Graph, x: Value, *parameters: Any, kind: Step) -> Value:
    return g.step(kind, x, *parameters)


@translates("mul.Tensor", "mul.Scalar")
def _multiply(g: Graph, a: Any, b: Any) -> Value:
    return _binary(g, Step.MULTIPLY, Step.MULTIPLY, a, b)


@translates("add.Tensor", "add.Scalar", kinds=(Step.ADD, Step.ADD))
@translates("sub.Tensor", "sub.Scalar", kinds=(Step.SUBTRACT, Step.SUBTRACT_FROM))
def _add(g: Graph, a: Any, b: Any, alpha: Any, *, kinds: tuple[Step, Step]) -> Value:
    if (alpha := g.number(alpha)) != 1:
        b = g.step(Step.MULTIPLY, g.cast(b), alpha) if isinstance(b, Value) else b * alpha
    return _binary(g, *kinds, a, b)


@translates("rsub.Tensor", "rsub.Scalar")
def _subtract_from(g: Graph, a: Any, b: Any, alpha: Any) -> Value:
    return _add(g, b, a, alpha, kinds=(Step.SUBTRACT, Step.SUBTRACT_FROM))


@translates("div.Tensor", "div.Scalar")
def _divide(g: Graph, a: Any, b: Any) -> Value:
    if not isinstance(b, Value) and 1e-30 < abs(b := g.number(b)) < 1e30:
        return g.step(Step.MULTIPLY, a, 1 / b)  # as PyTorch does on a GPU
    return _binary(g, Step.DIVIDE, Step.DIVIDE_INTO, a, b)


def _binary(g: Graph, kind: Step, mirror_image: Step, a: Any, b: Any) -> Value:
    require(isinstance(a, Value) or isinstance(b, Value), "it has no tensor")
    return g.step(kind, a, b) if isinstance(a, Value) else g.step(mirror_image, b, a)


@translates("addcmul")
def _add_product(g: Graph, x: Value, a: Value, b: Value, scale: Any) -> Value:
    return _add(g, x, g.step(Step.MULTIPLY, g.cast(a), b), scale, kinds=(Step.ADD, Step.ADD))


@translates("neg")
def _negate(g: Graph, x: Value) -> Value:
    return g.step(Step.MULTIPLY, x, -1)


@translates("reciprocal")
def _reciprocal(g: Graph, x: Value) -> Value:
    return g.step(Step.DIVIDE_INTO, x, 1)


@translates("rsqrt")
def _reciprocal_root(g: Graph, x: Value) -> Value:
    return _reciprocal(g, g.step(Step.SQRT, g.cast(x)))


@translates("pow.Tensor_Scalar")
def _power(g: Graph, x: Value, exponent: Any) -> Value:
    powers = {
        1: lambda: x,
        2: lambda: g.step(Step.SQUARE, x),
        3: lambda: g.step(Step.MULTIPLY, g.step(Step.SQUARE, g.cast(x)), x),
        0.5: lambda: g.step(Step.SQRT, x),
        -0.5: lambda: _reciprocal_root(g, x),
        -1: lambda: _reciprocal(g, x),
    }
    require((exponent := g.number(exponent)) in powers, f"its exponent is {exponent}")
    return powers[exponent]()


@translates("clamp")
@translates("clamp_min", high=None)
def _clamp(g: Graph, x: Value, low: Any, high: Any) -> Value:
    bounds = -math.inf if low is None else low, math.inf if high is None else high
    return g.step(Step.CLAMP, x, *bounds)


@translates("clamp_max")
def _clamp_above(g: Graph, x: Value, high: Any) -> Value:
    return _clamp(g, x, None, high)


@translates("hardsigmoid")
def _hard_sigmoid(g: Graph, x: Value) -> Value:
    return _divide(g, _clamp(g, g.step(Step.ADD, g.cast(x), 3), 0, 6), 6)


@translates("elu")
def _elu(g: Graph, x: Value, alpha: Any, scale: Any, input_scale: Any) -> Value:
    require(g.number(input_scale) == 1, "it scales its input")
    if g.number(scale) == 1:
        return g.step(Step.ELU, x, alpha)
    return g.step(Step.MULTIPLY, g.step(Step.ELU, g.cast(x), alpha), scale)


@translates("gelu")
def _gelu(g: Graph, x: Value, approximate: str) -> Value:
    return g.step({"none": Step.GELU, "tanh": Step.GELU_TANH}[approximate], x)


@translates("prelu")
def _prelu(g: Graph, x: Value, slope: Value) -> Value:
    return g.step(Step.LEAKY_RELU, x, by_channel(g, slope, x.rank))


@translates("glu")
def _glu(g: Graph, x: Value, dim: int) -> Value:
    half = g.result.shape[dim]
    return g.step(Step.GLU, cut(g, x, dim, 0, half), cut(g, x, dim, half, None))


def by_channel(g: Graph, vector: Value, rank: int) -> Value:
    """The vector, to broadcast along the second of `rank` axes."""
    return g.reshape(vector, (*vector.shape, *[1] * (rank - 2)))
