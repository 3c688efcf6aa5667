"""Sizes, which PyTorch's tracers give as numbers or as expressions in the inputs' sizes."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP

try:
    from torch.utils._sympy.printers import PythonPrinter
except ImportError:  # before PyTorch 2.6
    from torch._inductor.codegen.common import PythonPrinter

Size = int | torch.SymInt
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

# PyTorch 2.4 prints these in its guards, but leaves them out of SYMPY_INTERP.
_PRINTED = {
    "CleanDiv": operator.floordiv,
    "FloatPow": operator.pow,
    "FloatTrueDiv": operator.truediv,
    "PowByNatural": operator.pow,
    "ToFloat": float,
    "TruncToFloat": lambda number: float(math.trunc(number)),
    **{f"OpaqueUnaryFn_{name}": function for name, function in vars(math).items()},
}


def expression(size: Any) -> Any:
    """An int wherever the tracer has found that the size cannot vary."""
    if not isinstance(size, torch.SymInt):
        return size
    found = size.node.expr
    return int(found) if found.is_number else found


def settled(size: Size) -> Size:
    found = expression(size)
    return found if isinstance(found, int) else size


def hint(size: Any) -> Any:
    """The value in the call that is being traced; None if it depends on a tensor's values."""
    return size.node.hint if isinstance(size, SYMBOLIC) else size


def same(a: Iterable[Any], b: Iterable[Any]) -> bool:
    """Whether the sizes are known to agree in every call."""
    return [*map(expression, a)] == [*map(expression, b)]


def symbols_in(sizes: Iterable[Any]) -> list[sympy.Symbol]:
    found = {symbol for size in sizes for symbol in sympy.sympify(expression(size)).free_symbols}
    return sorted(found, key=str)


def as_function(symbols: Sequence[Any], sizes: Any) -> Callable[..., Any]:
    """Compiles nested tuples of sizes into a function of the symbols, which takes a microsecond
    where SymPy would take a millisecond."""

    def source(each: Any) -> str:
        if isinstance(each, tuple | list):
            return f"({''.join(f'{source(item)}, ' for item in each)})"
        found = expression(each)
        return (
            repr(found)
            if isinstance(found, int) or found is ...
            else str(PythonPrinter().doprint(found))
        )

    return evaluate(f"lambda {', '.join(map(str, symbols))}: {source(sizes)}")


def evaluate(source: str) -> Callable[..., Any]:
    """A lambda expression, written by one of PyTorch's printers."""
    function: Callable[..., Any] = eval(source, {**_PRINTED, **SYMPY_INTERP, "math": math})
    return function
