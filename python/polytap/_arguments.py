"""Reads the arguments that are not tensors, by PyTorch's rules."""

import functools
import operator
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, ParamSpec, cast

from torch.compiler import is_compiling, is_dynamo_compiling

from ._layer import Layer, Sizes

PerAxis = int | Sequence[int]
_Arguments = ParamSpec("_Arguments")


def integer(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} takes integers, not {value!r}")
    size = operator.index(value)  # under torch.compile, this makes it a constant
    if abs(size) >= 2**63:
        raise RuntimeError(f"{name} of {value} is too large")
    return size


def number(name: str, value: Any) -> float:
    if not isinstance(value, Real):
        raise TypeError(f"{name} takes numbers, not {value!r}")
    return float(value)


def per_axis(name: str, value: Any, rank: int) -> Sizes:
    """One integer, alone or in a sequence, stands for every axis."""
    values = value if isinstance(value, (tuple, list)) else (value,)
    sizes = tuple(integer(name, each) for each in values)
    if len(sizes) not in (1, rank):
        raise RuntimeError(f"{name} of {value} does not fit a {rank}-D convolution")
    if min(sizes) < 0:
        raise RuntimeError(f"{name} of {value} is negative")
    return sizes * (rank // len(sizes))


def remembered(build: Callable[_Arguments, Layer]) -> Callable[_Arguments, Layer]:
    """Spares warm calls the checking of their arguments, which must be passed by position."""
    cached: Callable[..., Layer] = functools.lru_cache(maxsize=1024, typed=True)(build)
    uncached: Callable[..., Layer] = build

    def lookup(*arguments: Any) -> Layer:
        if is_dynamo_compiling():  # it cannot trace a cache
            return uncached(*arguments)
        try:
            return cached(*arguments)
        except TypeError:  # a list cannot be hashed, nor a symbolic size
            arguments = tuple(tuple(each) if type(each) is list else each for each in arguments)
        return (uncached if is_compiling() else cached)(*arguments)

    return cast(Callable[_Arguments, Layer], lookup)
