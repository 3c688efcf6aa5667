"""The operations that only a backward pass has."""

from typing import Any

from ..._layer import StepKind as Step
from ..graph import Graph, Value, require
from ..nodes import Kind
from ..sizes import hint
from .table import translates


@translates("sigmoid_backward", kind=Step.SIGMOID_GRADIENT)
@translates("tanh_backward", kind=Step.TANH_GRADIENT)
@translates("silu_backward", kind=Step.SILU_GRADIENT)
def _activation(g: Graph, gradient: Value, kept: Value, *, kind: Step) -> Value:
    return g.step(kind, gradient, kept)


@translates("threshold_backward")
def _relu(g: Graph, gradient: Value, x: Value, threshold: Any) -> Value:
    require(g.number(threshold) == 0, f"its threshold is {threshold}")
    return g.step(Step.RELU_GRADIENT, gradient, x)


@translates("leaky_relu_backward")
def _leaky_relu(g: Graph, gradient: Value, x: Value, slope: Any, is_result: bool) -> Value:
    require(not is_result or g.number(slope) >= 0, "its result does not tell its argument's sign")
    return g.step(Step.LEAKY_RELU_GRADIENT, gradient, x, slope)


@translates("elu_backward")
def _elu(
    g: Graph, gradient: Value, alpha: Any, scale: Any, input_scale: Any, is_result: bool, x: Value
) -> Value:
    require(g.fixed([scale, input_scale]) == (1, 1), "it scales its input or its result")
    require(not is_result, "it ran in place")
    return g.step(Step.ELU_GRADIENT, gradient, x, alpha)


@translates("gelu_backward")
def _gelu(g: Graph, gradient: Value, x: Value, approximate: str) -> Value:
    require(approximate == "none", "it is the tanh approximation's")
    return g.step(Step.GELU_GRADIENT, gradient, x)


@translates("slice_backward")
def _slice(
    g: Graph, gradient: Value, sizes: Any, dim: int, start: Any, _end: Any, step: Any
) -> Value:
    axis, start = gradient.axis(dim), g.fixed(start)
    require(g.fixed(step) == 1 and hint(gradient.shape[axis]), "its slice is empty, or has gaps")
    start = start if start >= 0 else max(g.fixed(sizes[axis]) + start, 0)
    end = g.size(sizes[axis] - start - gradient.shape[axis], gradient)
    return g.node(Kind.PAD, gradient, axis=axis, start=start, end=end) if start or end else gradient
