"""BatchNorm in eval is a scale and a shift, which each call works out afresh from four vectors.

A kernel for each layer would cost the host as much as the layer's own call. So neighbouring layers
share one, by way of PyTorch's operators on lists.
"""

import operator
from collections import Counter, defaultdict
from functools import partial
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Graph, Node

from .._operator import LAYER_WITHOUT_GRADIENT
from .nodes import emit, value_of

_TOGETHER = 16  # any more, and the first layer would wait long for the host


class _Fold(NamedTuple):
    mean: Node
    variance: Node
    weight: Node
    bias: Node
    eps: float
    scale: Node
    shift: Node


def emit_fold(
    before: Node, mean: Node, variance: Node, weight: Any, bias: Any, eps: float
) -> tuple[Node, Node]:
    """The scale and the shift."""

    def call(target: Any, *arguments: Any) -> Node:
        node = emit(before, target, *arguments)
        node.meta["folds"] = True
        return node

    scale = call(torch.rsqrt, call(operator.add, call("float", variance), eps))
    if weight is not None:
        scale = call(operator.mul, scale, weight)
    shift = call(operator.mul, call(operator.neg, call("float", mean)), scale)
    if bias is not None:
        shift = call(operator.add, shift, bias)
    if weight is not None and bias is not None:
        shift.meta["fold"] = _Fold(mean, variance, weight, bias, eps, scale, shift)
    return scale, shift


def gather_folds(graph: Graph) -> None:
    inputs = [node for node in graph.nodes if node.op == "placeholder"]
    sharers = Counter(map(_storage_of, inputs))
    # Only what nothing else in the graph can write may be read early.
    steady = {
        node
        for node in inputs
        if sharers[_storage_of(node)] == 1 and all("folds" in user.meta for user in node.users)
    }
    alike: dict[Any, list[_Fold]] = defaultdict(list)
    for fold in [node.meta["fold"] for node in graph.nodes if "fold" in node.meta]:
        targets = {user.target for user in fold.shift.users}
        if targets == {LAYER_WITHOUT_GRADIENT} and steady.issuperset(fold[:4]):
            alike[value_of(fold.shift).device, fold.eps].append(fold)
    for folds in alike.values():
        for first in range(0, len(folds) - 1, _TOGETHER):
            _emit_together(folds[first : first + _TOGETHER])


def _storage_of(node: Node) -> int | None:
    tensor = value_of(node)
    plain = type(tensor) is FakeTensor and tensor.layout == torch.strided
    return tensor.untyped_storage()._cdata if plain else None


def _emit_together(folds: list[_Fold]) -> None:
    """Inductor drops the nodes that this leaves unused."""
    call = partial(emit, folds[0].shift)
    means, variances, weights, biases = (
        [call("float", fold[i]) for fold in folds] for i in range(4)
    )

    def each(name: str, *arguments: Any) -> list[Node]:
        results = call(getattr(torch, f"_foreach_{name}"), *arguments)
        return [call(operator.getitem, results, i) for i in range(len(folds))]

    scales = each("div", weights, each("sqrt", each("add", variances, folds[0].eps)))
    shifts = each("sub", biases, each("mul", means, scales))
    for fold, scale, shift in zip(folds, scales, shifts, strict=True):
        for layer in list(fold.shift.users):
            layer.replace_input_with(fold.scale, scale)
            layer.replace_input_with(fold.shift, shift)
