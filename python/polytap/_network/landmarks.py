"""PyTorch's tracers take some operations apart, so an upsampling becomes arithmetic on indices.

A landmark follows the parts in the graph and says what they amount to:

    result = polytap.upsample_nearest2d(result_of_the_parts, input, output_size, scale_factors)

A network reads the arguments, and the parts are dropped. Any other compiler gets the parts.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey

aten = torch.ops.aten

_UPSAMPLINGS = [
    getattr(aten, name).vec
    for rank, linear in enumerate(("linear", "bilinear", "trilinear"), 1)
    for name in (
        f"upsample_nearest{rank}d",
        f"_upsample_nearest_exact{rank}d",
        f"upsample_{linear}{rank}d",
    )
]
# The dispatcher takes these apart, before any tracer sees them.
_COMPOSITES = _UPSAMPLINGS + [
    getattr(aten, name).default
    for name in (
        *("pad", "max_pool1d", "max_pool2d", "max_pool3d", "avg_pool1d", "prelu", "_weight_norm"),
        *("adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d"),
        *("batch_norm", "instance_norm", "group_norm", "layer_norm", "rms_norm"),
        "scaled_dot_product_attention",
    )
]
# Inductor's table of decompositions takes these apart.
_DECOMPOSED = [
    getattr(aten, name).default
    for name in (
        *("leaky_relu", "elu", "gelu", "silu", "mish", "hardswish", "hardsigmoid", "hardtanh"),
        *("clamp", "linalg_vector_norm"),
    )
]

_library = torch.library.Library("polytap", "FRAGMENT")
_lock = threading.RLock()


def _define(operator: Any) -> Any:
    name = operator.overloadpacket.__name__.strip("_")
    _library.define(f"{name}(Tensor result, {str(operator._schema).split('(', 1)[1]}")
    _library.impl(name, lambda result, *_, **__: result.clone(), "CompositeExplicitAutograd")
    torch.library.register_fake(f"polytap::{name}", _fake, lib=_library)
    return getattr(torch.ops.polytap, name).default


def _fake(result: Tensor, *_: Any, **__: Any) -> Tensor:
    return result.new_empty_strided(result.shape, result.stride())


_LANDMARKS = {operator: _define(operator) for operator in _COMPOSITES + _DECOMPOSED}
MARKED = {landmark: operator for operator, landmark in _LANDMARKS.items()}


def _mark(operator: Any, decompose: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    result = decompose(*arguments, **keywords)
    # A landmark has no gradient and no aliases, and a tensor subclass would not know it.
    if result is NotImplemented or result is arguments[0] or result.requires_grad:
        return result
    if type(result).__module__ not in _PLAIN_MODULES or result.is_nested:
        return result
    return _LANDMARKS[operator](result, *arguments, **keywords)


_PLAIN_MODULES = ("torch", "torch._subclasses.functional_tensor", "torch._subclasses.fake_tensor")


def with_landmarks(decompositions: dict[Any, Any]) -> dict[Any, Any]:
    known = [operator for operator in _DECOMPOSED if operator in decompositions]
    return {**decompositions, **{op: partial(_mark, op, decompositions[op]) for op in known}}


def marking_composites() -> contextlib.AbstractContextManager[None]:
    return replacing_composites({operator: partial(_mark, operator) for operator in _COMPOSITES})


@contextlib.contextmanager
def replacing_composites(replacements: dict[Any, Callable[..., Any]]) -> Iterator[None]:
    """Each is given the operator's own decomposition, and then its arguments. This changes only
    Python's dispatcher, which tracers turn on and ordinary calls never meet."""
    key = DispatchKey.CompositeImplicitAutograd
    with _lock:
        before = {operator: operator.py_kernels for operator in replacements}
        try:
            for operator, kernels in before.items():
                decompose = kernels.get(key) or partial(operator._op_dk, key)
                operator.py_kernels = {**kernels, key: partial(replacements[operator], decompose)}
                operator._dispatch_cache.clear()
            yield
        finally:
            for operator, kernels in before.items():
                operator.py_kernels = kernels
                operator._dispatch_cache.clear()
