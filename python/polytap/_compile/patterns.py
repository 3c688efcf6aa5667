"""Recognises steps. A reader has the signature of the PyTorch function that it is named for,
after a Site; it returns the steps that do the same, or raises NoMatch."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx import Node

from .. import steps
from .._layer import StepKind
from .._spelling import Crop, Norm, Pointwise, Pool, Spelled
from .folds import emit_fold
from .nodes import (
    NoMatch,
    constant,
    emit,
    hint,
    is_in_place,
    is_tensor,
    literal,
    name_of,
    read,
    require,
    same_sizes,
    value_of,
)

Steps = list[Spelled]


@dataclass
class Site:
    """The nodes that turn `source` into `node`."""

    source: Node
    node: Node
    nodes: set[Node]
    steps: Steps

    @property
    def rank(self) -> int:
        return int(value_of(self.source).dim()) - 2

    def operand(self, argument: Any) -> Node:
        """A tensor that is read as it is. A vector has a value for each channel."""
        require(is_tensor(argument) and argument is not self.source)
        tensor, value = value_of(argument), value_of(self.source)
        require(tensor.device == value.device and tensor.dtype in (value.dtype, torch.float32))
        node: Node = argument
        return node

    def broadcast(self, argument: Any) -> Node | float:
        """A number, or a tensor that lines up with the value at its last axis."""
        if type(argument) in (int, float):
            return float(argument)
        node = self.operand(argument)
        return node if value_of(node).dim() > 1 else emit(self.node, "reshape", node, (1, -1))

    def other(self, a: Any, b: Any) -> Any:
        require(self.source in (a, b))
        return b if a is self.source else a

    def inner(self, argument: Any, *names: str) -> tuple[Any, ...]:
        """Takes in a node that only this step uses, and returns its arguments."""
        require(is_tensor(argument) and len(argument.users) == 1 and not argument.kwargs)
        require(name_of(argument) in names and not is_in_place(argument))
        self.nodes.add(argument)
        return tuple(argument.args)


def match(source: Node, node: Node) -> Site | None:
    """The steps that take `source` to `node`, if there are any."""
    if not (is_tensor(source) and is_tensor(node)):
        return None
    old, new = value_of(source), value_of(node)
    name = name_of(node)
    if new.dtype != old.dtype or new.dim() != old.dim():
        return None
    if name not in _RESIZING and not same_sizes(old.shape, new.shape):
        return None
    if name not in ("add", "mul") and node.args[:1] != (source,):
        return None
    for reader in _READERS.get(name, ()):
        site = Site(source, node, {node}, [])
        with contextlib.suppress(NoMatch):
            site.steps = read(reader, site, node)
            return site
    return None


# ---- Pointwise ----


def _plain(kind: StepKind, site: Site, input: Node, inplace: bool = False) -> Steps:
    return [Pointwise(kind)]


def _arithmetic(kind: StepKind, site: Site, input: Any, other: Any) -> Steps:
    return [Pointwise(kind, (site.broadcast(site.other(input, other)),))]


def _sub(site: Site, input: Node, other: Any) -> Steps:
    require(type(other) in (int, float))
    return [steps.add(-other)]


def _div(site: Site, input: Node, other: Any) -> Steps:
    require(type(other) in (int, float) and 1e-30 < abs(other) < 1e30)
    return [steps.multiply(1 / other)]


def _clamp(site: Site, input: Node, min: Any = None, max: Any = None) -> Steps:
    return [steps.clamp(*(None if bound is None else constant(bound) for bound in (min, max)))]


def _hardtanh(
    site: Site, input: Node, min_val: Any = -1.0, max_val: Any = 1.0, inplace: bool = False
) -> Steps:
    return _clamp(site, input, min_val, max_val)


def _leaky_relu(
    site: Site, input: Node, negative_slope: Any = 0.01, inplace: bool = False
) -> Steps:
    return [steps.leaky_relu(constant(negative_slope))]


def _elu(site: Site, input: Node, alpha: Any = 1.0, inplace: bool = False) -> Steps:
    return [steps.elu(constant(alpha))]


def _prelu(site: Site, input: Node, weight: Any) -> Steps:
    return [Pointwise(StepKind.LEAKY_RELU, (site.operand(weight),))]


def _swish(site: Site, input: Any, other: Any) -> Steps:
    """v * sigmoid(v)"""
    require(site.inner(site.other(input, other), "sigmoid") == (site.source,))
    return [steps.silu()]


def _snake(site: Site, input: Any, other: Any) -> Steps:
    """v + b * sin(a * v) ** 2"""
    square, b = site.inner(site.other(input, other), "mul")
    if not (isinstance(square, Node) and name_of(square) in ("pow", "square")):
        square, b = b, square
    sine, *exponent = site.inner(square, "pow", "square")
    require(exponent in ([], [2]))
    (angle,) = site.inner(sine, "sin")
    a = site.other(*site.inner(angle, "mul"))
    require(is_tensor(a) or not is_tensor(b))  # tensors come first
    return [Pointwise(StepKind.SNAKE, (site.broadcast(a), site.broadcast(b)))]


# ---- Norms ----


def _batch_norm(
    site: Site,
    input: Node,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Steps:
    require(training is False and site.node.target is F.batch_norm)
    statistics = site.operand(running_mean), site.operand(running_var)
    affine = [each and site.operand(each) for each in (weight, bias)]
    scale, shift = emit_fold(site.node, *statistics, affine[0], affine[1], constant(eps))
    return [Pointwise(StepKind.MULTIPLY, (scale,)), Pointwise(StepKind.ADD, (shift,))]


def _group_norm(
    site: Site, input: Node, num_groups: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5
) -> Steps:
    affine: list[Any] = [each and site.operand(each) for each in (weight, bias)]
    return [Norm(constant(num_groups), affine[0], affine[1], constant(eps))]


def _instance_norm(
    site: Site,
    input: Node,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Steps:
    require(use_input_stats is True and running_mean is None and running_var is None)
    return _group_norm(site, input, value_of(input).shape[1], weight, bias, eps)


# ---- Pools and crops ----


def _pool(kind: StepKind, site: Site, window: Any, stride: Any, padding: Any) -> Steps:
    require(name_of(site.node).endswith(f"{site.rank}d") and not any(literal(padding)))
    return [Pool(kind, literal(window), literal(stride or window))]


def _max_pool(
    site: Site,
    input: Node,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Steps:
    require(set(literal(dilation)) == {1} and not ceil_mode)
    return _pool(StepKind.MAX_POOL, site, kernel_size, stride, padding)


def _avg_pool(
    site: Site,
    input: Node,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
) -> Steps:
    require(not ceil_mode and divisor_override is None)
    return _pool(StepKind.AVG_POOL, site, kernel_size, stride, padding)


def _crop(site: Site, input: Node, index: Any) -> Steps:
    old, new = value_of(input).shape, value_of(site.node).shape
    cuts = list(index) if isinstance(index, tuple) else [index]
    at = next((i for i, cut in enumerate(cuts) if cut is Ellipsis), len(cuts))
    cuts[at : at + 1] = [slice(None)] * (len(old) - len(cuts) + (at < len(cuts)))
    require(all(isinstance(cut, slice) and cut.step in (None, 1) for cut in cuts))
    require(same_sizes(old[:2], new[:2]))
    starts = literal([cut.start or 0 for cut in cuts[2:]])
    ends = [a - b - start for a, b, start in zip(old[2:], new[2:], starts, strict=True)]
    require(min(starts, default=-1) >= 0 and same_sizes(ends, map(hint, ends)))
    return [Crop(starts, tuple(map(hint, ends)))]


_PLAIN = ("relu", "sigmoid", "tanh", "silu", "mish", "hardswish")
_RESIZING: dict[str, list[Callable[..., Steps]]] = {
    "getitem": [_crop],
    **{f"max_pool{rank}d": [_max_pool] for rank in (1, 2, 3)},
    **{f"avg_pool{rank}d": [_avg_pool] for rank in (1, 2, 3)},
}
_READERS: dict[str, list[Callable[..., Steps]]] = {
    **{name: [partial(_plain, StepKind[name.upper()])] for name in _PLAIN},
    **_RESIZING,
    "add": [_snake, partial(_arithmetic, StepKind.ADD)],
    "mul": [_swish, partial(_arithmetic, StepKind.MULTIPLY)],
    "sub": [_sub],
    "div": [_div],
    "truediv": [_div],
    "clamp": [_clamp],
    "clip": [_clamp],
    "hardtanh": [_hardtanh],
    "relu6": [lambda site, input, inplace=False: [steps.clamp(0, 6)]],
    "leaky_relu": [_leaky_relu],
    "prelu": [_prelu],
    "elu": [_elu],
    "gelu": [lambda site, input, approximate="none": [steps.gelu(approximate)]],
    "batch_norm": [_batch_norm],
    "group_norm": [_group_norm],
    "instance_norm": [_instance_norm],
}

# These take the second axis for the channels, and those after it for the pixels.
NEED_CHANNELS = {"prelu", "batch_norm", "group_norm", "instance_norm", *_RESIZING}
