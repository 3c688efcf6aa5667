"""Decides which of a graph's nodes go into networks. The library decides how they fuse.

A region is a run of nodes that ends where something outside it needs a result of one of its sums
(convolutions and matrix products). So it can be one call, made at that point.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.fx import Node

from .._network.sizes import hint
from .._network.translate import operator_of, tensors_read_by, value_of
from .._operator import LAYER

aten = torch.ops.aten

# Up to here, writing the output takes longer than multiplying, which is where polytap can gain.
_LARGEST_INNER_SIZE = 64

_PRODUCTS = {aten.mm.default, aten.bmm.default, aten.addmm.default}
_SUMS = {aten.convolution.default, LAYER, *_PRODUCTS}
# Inductor does each of these, and the steps on both sides of it, in one kernel.
_REDUCTIONS = {aten.sum, aten.mean, aten.linalg_vector_norm, aten.layer_norm, aten.rms_norm}
_REDUCTIONS |= {aten.adaptive_avg_pool1d, aten.adaptive_avg_pool2d, aten.adaptive_avg_pool3d}

NO_SUM = "no convolution comes right before or after it"


def is_sum(node: Node) -> bool:
    return node.target in _SUMS


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.all_input_nodes[0])
    return getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default


def why_inductor_is_better(node: Node, inference: bool) -> str:
    """Of a node that a network could take; "" if it should."""
    # Training keeps most values for later, and Inductor writes them as it goes.
    pads_a_sum = node.target is aten.constant_pad_nd.default and all(map(is_sum, node.users))
    if not (inference or is_sum(node) or is_view(node) or pads_a_sum):
        return "the call needs gradients"
    tensors = [value_of(each) for each in (node, *tensors_read_by(node))]
    if any(not all(map(hint, each.shape)) for each in tensors if isinstance(each, torch.Tensor)):
        return "a tensor is empty"
    if (node.meta.get("custom") or {}).get("stream"):
        return "it runs on a stream of its own"
    if node.target in _PRODUCTS:
        a, b = (value_of(each) for each in node.args[-2:])  # type: ignore[arg-type]
        rows, inner, columns = map(hint, (*a.shape[-2:], b.shape[-1]))
        if inner > _LARGEST_INNER_SIZE or min(rows, columns) < 2 * inner:
            return f"its inner size is over {_LARGEST_INNER_SIZE}, or over half of an outer one"
    return ""


def find_regions(nodes: Iterable[Node], can_take: Callable[[Node], bool]) -> list[list[Node]]:
    nodes = [node for node in nodes if node.op == "call_function"]
    runs = [run for run in _runs(nodes, can_take) if any(map(is_sum, run))]
    # Without the rest there is no Inductor, which saves more than its kernels would.
    if len(runs) == 1 and all(node in runs[0] or not _computes(node) for node in nodes):
        return [list(runs[0])]
    return [_trimmed(run) for run in runs]


def _computes(node: Node) -> bool:
    return isinstance(value_of(node), torch.Tensor | list | tuple) and not is_view(node)


def _runs(nodes: list[Node], can_take: Callable[[Node], bool]) -> Iterator[dict[Node, bool]]:
    """Each has its nodes in order, and whether they depend on one of its sums."""
    run: dict[Node, bool] = {}
    for node in nodes:
        read = [each for each in tensors_read_by(node) if each in run]
        if can_take(node):
            if run and _device(node) != _device(next(iter(run))):
                yield run
                run, read = {}, []
            run[node] = is_sum(node) or any(run[each] for each in read)
        elif _has_effects(node) or any(run[each] for each in read):
            yield run
            run = {}
        else:  # what it needs is computed before the call, outside the region
            for each in _with_ancestors(read, run):
                del run[each]
    yield run


def _trimmed(run: dict[Node, bool]) -> list[Node]:
    """The sums, the steps after them up to a reduction, and all that those need."""
    kept = _with_ancestors(filter(is_sum, run), run)
    beyond: set[Node] = set()
    for node, follows_a_sum in run.items():
        reduces = getattr(operator_of(node), "overloadpacket", None) in _REDUCTIONS
        is_beyond = reduces or not beyond.isdisjoint(tensors_read_by(node))
        if follows_a_sum and is_beyond and node not in kept:
            beyond.add(node)
    kept = _with_ancestors((node for node in run if run[node] and node not in beyond), run)
    return [node for node in run if node in kept]


def _with_ancestors(nodes: Iterable[Node], run: dict[Node, bool]) -> set[Node]:
    found: set[Node] = set()
    pending = list(nodes)
    while pending:
        if (node := pending.pop()) in run and node not in found:
            found.add(node)
            pending += tensors_read_by(node)
    return found


def _has_effects(node: Node) -> bool:
    """Whether a read of a tensor may not be put off until after it."""
    if isinstance(node.target, torch._ops.OpOverload):
        return bool(
            node.target._schema.is_mutable or node.target.namespace not in ("aten", "prims")
        )
    return isinstance(node.target, torch._ops.OperatorBase)


def _device(node: Node) -> Any:
    result = value_of(node)
    return (result[0] if isinstance(result, list | tuple) else result).device
