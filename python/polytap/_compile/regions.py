"""Decides which of a graph's nodes go into networks. The library decides how they fuse.

A region is a run of nodes that ends where something outside it needs a result of one of its sums
(convolutions, matrix products and attention). So it can be one call, made at that point.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.fx import Node

from .._network.sizes import hint
from .._network.translate import arguments_of, operator_of, tensors_read_by, value_of
from .._obstacles import amx_obstacle
from .._operator import LAYER

aten = torch.ops.aten

# Up to here, writing the output takes longer than multiplying, which is where polytap can gain.
_LARGEST_INNER_SIZE = 64

# About the multiply-adds that a GPU does in the time that it moves a 16-bit element.
_RIDGE = 256

# From this many elements on, a pass over memory takes longer than a second call costs the host.
_LARGE_NORM = 1 << 23

_PRODUCTS = {aten.mm.default, aten.bmm.default, aten.addmm.default}
_ATTENTION = aten.scaled_dot_product_attention.default
_CONVOLUTIONS = {aten.convolution.default, LAYER}
_SUMS = {*_CONVOLUTIONS, _ATTENTION, *_PRODUCTS}
# Inductor does each of these, and the steps on both sides of it, in one kernel.
_REDUCTIONS = {aten.sum, aten.mean, aten.linalg_vector_norm, aten.layer_norm, aten.rms_norm}
_REDUCTIONS |= {aten.adaptive_avg_pool1d, aten.adaptive_avg_pool2d, aten.adaptive_avg_pool3d}

_LARGE_PRODUCT = f"its inner size is over {_LARGEST_INNER_SIZE}, or over half of an outer one"
NO_SUM = "it would not fuse with a convolution"


def is_sum(node: Node) -> bool:
    return operator_of(node) in _SUMS


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.all_input_nodes[0])
    return getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default


def viewed(node: Node) -> Node:
    """The node whose memory this one's result lies in."""
    while is_view(node):
        node = node.all_input_nodes[0]
    return node


def why_inductor_is_better(node: Node, takes_steps: bool) -> str:
    """Of a node that a network could take; "" if it should."""
    # Training keeps most values for later, and Inductor writes them as it goes.
    pads_a_sum = node.target is aten.constant_pad_nd.default and all(map(is_sum, node.users))
    if not (takes_steps or is_sum(node) or is_view(node) or pads_a_sum):
        return "the call needs gradients"
    tensors = [value_of(each) for each in (node, *tensors_read_by(node))]
    if any(not all(map(hint, each.shape)) for each in tensors if isinstance(each, torch.Tensor)):
        return "a tensor is empty"
    if (node.meta.get("custom") or {}).get("stream"):
        return "it runs on a stream of its own"
    if _reduces_channels(node) and elements(tensors_read_by(node)[0]) >= _LARGE_NORM:
        return "Inductor normalises a large tensor's channels in one pass, and polytap in two"
    if node.target is aten.convolution.default:
        return amx_obstacle(*map(value_of, node.args[:2]))  # type: ignore[arg-type]
    if node.target in _PRODUCTS:
        a, b = (value_of(each) for each in node.args[-2:])  # type: ignore[arg-type]
        rows, inner, columns = map(hint, (*a.shape[-2:], b.shape[-1]))
        if inner > _LARGEST_INNER_SIZE or min(rows, columns) < 2 * inner:
            return _LARGE_PRODUCT
    return ""


def products_worth_taking(reasons: dict[Node, str]) -> list[Node]:
    """Large products that are all that is left, so that taking them spares the graph Inductor. They
    must be a hundredth of the work at most, as in a classifier's head, or be narrow linear layers
    among convolutions."""
    left = [node for node, why in reasons.items() if why and node.op == "call_function"]
    left = [node for node in left if _computes(node)]
    if any(reasons[node] != _LARGE_PRODUCT for node in left):
        return []
    taken = [node for node, why in reasons.items() if not why and is_sum(node)]
    trifling = 100 * sum(map(_products, left)) <= sum(map(_products, taken))
    convolves = any(operator_of(node) in _CONVOLUTIONS for node in taken)
    return left if trifling or (convolves and _are_bound_by_memory(left)) else []


def _are_bound_by_memory(products: list[Node]) -> bool:
    """Taken together, on a GPU's tensor cores. Then fusing the steps after them saves more than
    cuBLAS's faster sums would."""
    if any(n.target is aten.bmm.default or value_of(n).element_size() > 2 for n in products):
        return False
    inputs: list[Any] = [node.args[-2] for node in products]
    moved = sum(map(elements, [*inputs, *products]))
    on_gpu = all(_device(node).type == "cuda" for node in products)
    return on_gpu and sum(map(_products, products)) <= _RIDGE * moved


def _products(node: Node) -> int:
    """About how many a sum adds up."""
    if operator_of(node) is _ATTENTION:
        return 2 * elements(node) * (hint(value_of(arguments_of(node)[1]).shape[2]) or 1)
    weight = value_of(node.args[-1 if node.target in _PRODUCTS else 1])  # type: ignore[arg-type]
    sizes = weight.shape[-2:-1] if node.target in _PRODUCTS else weight.shape[1:]
    return elements(node) * math.prod(hint(size) or 1 for size in sizes)


def _reduces_channels(node: Node) -> bool:
    """On a CPU. A GPU does such a norm in one pass, or gathers its sums in the layer before."""
    if _packet(node) not in _REDUCTIONS or _device(node).type == "cuda":
        return False
    if _packet(node) in (aten.sum, aten.mean, aten.linalg_vector_norm):
        dims = arguments_of(node)[2 if _packet(node) is aten.linalg_vector_norm else 1]
        return isinstance(dims, list | tuple) and len(dims) == 1 and dims[0] in (1, -1)
    return _packet(node) in (aten.layer_norm, aten.rms_norm)


def find_regions(nodes: list[Node], can_take: Callable[[Node], bool]) -> list[list[Node]]:
    """`nodes` has all that the graph needs, in order."""
    calls = [node for node in nodes if node.op == "call_function"]
    runs = list(_runs(calls, can_take))
    # With nothing left there is no Inductor, which saves more than its kernels would.
    if all(node in runs[0] or not _computes(node) for node in calls) and any(map(is_sum, runs[0])):
        return [list(runs[0])]
    users = defaultdict(list)
    for node in nodes:
        for each in tensors_read_by(node):
            users[each].append(node)
    return [_trimmed(run, users) for run in runs if any(map(is_sum, run))]


def _computes(node: Node) -> bool:
    return isinstance(value_of(node), torch.Tensor | list | tuple) and not is_view(node)


def _runs(nodes: list[Node], can_take: Callable[[Node], bool]) -> Iterator[dict[Node, bool]]:
    """Each has its nodes in order, and whether they depend on one of its sums."""
    run: dict[Node, bool] = {}
    swept: dict[Node, int] = {}  # the elements that the kernel of Inductor's for a node goes over
    for node in nodes:
        reads = tensors_read_by(node)
        follows_a_sum = any(run.get(each) for each in reads)
        sweep = max((swept.get(each, 0) for each in reads), default=0)
        # Inductor does a step at no cost in the kernel before it. A pad costs a sum nothing.
        joins_inductor = not follows_a_sum and sweep >= elements(node) and not _is_ours(node)
        if can_take(node) and not joins_inductor:
            if run and _device(node) != _device(next(iter(run))):
                yield run
                run, follows_a_sum = {}, False
            run[node] = follows_a_sum or is_sum(node)
            continue
        if _is_generated(node):
            swept[node] = sweep if is_view(node) else max(sweep, *map(elements, (node, *reads)))
        if follows_a_sum or _has_effects(node):
            yield run
            run = {}
        else:  # what it needs is computed before the call, outside the region
            for each in _with_ancestors(reads, run):
                del run[each]
    yield run


def _is_ours(node: Node) -> bool:
    pads = operator_of(node) in (aten.pad.default, aten.constant_pad_nd.default)
    return pads or is_sum(node)


def _is_generated(node: Node) -> bool:
    """As opposed to a call of a library, whose result is stored whatever follows."""
    name = str(operator_of(node))
    if node.target is operator.getitem:
        return _is_generated(node.all_input_nodes[0])
    is_called = is_sum(node) or "attention" in name or "convolution" in name
    return name.startswith(("aten.", "prims.")) and not is_called


def _trimmed(run: dict[Node, bool], users: dict[Node, list[Node]]) -> list[Node]:
    """The sums, the steps after them that cost no memory traffic, and all that those need."""
    needed = _with_ancestors(filter(is_sum, run), run)
    tail = [node for node in run if run[node] and node not in needed]
    left: set[Node] = set()
    for node in tail:
        if _ends_a_tail(node) or not left.isdisjoint(tensors_read_by(node)):
            left.add(node)
    stored = {node for node in run if any(u in left or u not in run for u in users[node])}
    for node in tail:
        reads = {each for each in tensors_read_by(node) if run.get(each)}
        if reads <= stored or not left.isdisjoint(reads):  # then it would be a pass of its own
            left.add(node)
    kept = _with_ancestors((node for node in run if run[node] and node not in left), run)
    return [node for node in run if node in kept]


def _ends_a_tail(node: Node) -> bool:
    """Inductor reduces, copies or enlarges a value in the kernel that uses the result."""
    if is_view(node):
        return False
    reads = tensors_read_by(node)
    sizes = [elements(each) * value_of(each).element_size() for each in reads]
    enlarges = elements(node) * value_of(node).element_size() > max(sizes)
    # Before it could copy a slice, such as a causal cache, the whole value would be stored.
    copies = _packet(node) is aten.clone and elements(node) >= elements(viewed(reads[0]))
    return enlarges or _packet(node) in _REDUCTIONS or copies


def _packet(node: Node) -> Any:
    return getattr(operator_of(node), "overloadpacket", None)


def elements(node: Node) -> int:
    tensor = value_of(node)
    if isinstance(tensor, list | tuple) and tensor:
        tensor = tensor[0]
    return math.prod(hint(n) or 1 for n in tensor.shape) if isinstance(tensor, torch.Tensor) else 1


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
