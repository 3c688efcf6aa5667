"""Splits a traced training step into its two passes, and so decides what the first keeps.

It keeps what the second reads, except a value that steps can make again from one large tensor that
is kept anyway: a weight's cast, or a norm's activated result. No sum is ever computed twice.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch._functorch.partitioners import (
    _extract_fwd_bwd_modules,
    reordering_to_mimic_autograd_engine,
)
from torch.fx import GraphModule, Node

from .._network.sizes import SYMBOLIC
from .._network.translate import tensors_read_by, value_of
from .regions import elements, is_sum, is_view

aten = torch.ops.aten

# Not every PyTorch tags these as pointwise.
_UNTAGGED_STEPS = {
    getattr(aten, name).default for name in ("_to_copy", "leaky_relu", "elu", "gelu", "silu")
}


def partition(joint: GraphModule, forward_count: int) -> tuple[GraphModule, GraphModule]:
    """The joint graph's first `forward_count` results are those of the forward pass."""
    nodes = list(joint.graph.nodes)
    results = nodes[-1].args[0]
    forward = _ancestors(results[:forward_count])
    forward |= {n for n in nodes if n.op == "placeholder" and not is_tangent(n)}
    for node in nodes:
        if node.target is aten.leaky_relu_backward.default:
            _read_the_result(node, forward)

    read = _read_from(forward, results[forward_count:])
    at_hand: set[Node] = set()  # in the backward pass
    made_again: set[Node] = set()
    for node in (node for node in nodes if node in forward):
        if _is_cheap(node) and at_hand.issuperset(tensors_read_by(node)):
            made_again.add(node)
        if node in made_again or node in read or node.op == "placeholder":
            at_hand.add(node)
    needed = _read_from(forward - made_again, results[forward_count:])
    kept = [node for node in nodes if node in needed]
    sizes = [node for node in kept if isinstance(value_of(node), SYMBOLIC)]
    tensors = [node for node in kept if node not in sizes]
    first, second = _extract_fwd_bwd_modules(joint, tensors, sizes, num_fwd_outputs=forward_count)
    return first, reordering_to_mimic_autograd_engine(second)  # makes each value again just in time


def is_tangent(node: Node) -> bool:
    """Whether it is the gradient of an output, which the backward pass is given."""
    return node.op == "placeholder" and node.name.startswith("tangents")


def _read_the_result(gradient: Node, forward: set[Node]) -> None:
    """LeakyReLU's result has its argument's sign, and the next sum needs it kept anyway."""
    upstream, argument, slope, is_result = gradient.args
    if is_result or not isinstance(argument, Node) or not (isinstance(slope, float) and slope > 0):
        return
    for user in argument.users:
        same = user.target is aten.leaky_relu.default and (*user.args, 0.01)[1] == slope
        if same and any(is_sum(each) and each not in forward for each in user.users):
            gradient.args = upstream, user, slope, True
            return


def _is_cheap(node: Node) -> bool:
    """A chain of residuals is not: making its last value again would take all the others."""
    if not isinstance(node.target, torch._ops.OpOverload) or not isinstance(
        value_of(node), torch.Tensor
    ):
        return False
    is_step = torch.Tag.pointwise in node.target.tags or node.target in _UNTAGGED_STEPS
    large = [each for each in tensors_read_by(node) if elements(each) >= elements(node)]
    return is_view(node) or (is_step and len(large) == 1)


def _ancestors(results: Iterable[Any], stop: Iterable[Node] = ()) -> set[Node]:
    """They include the results, and the nodes of `stop` that are reached, but none of theirs."""
    found: set[Node] = set()
    pending, ends = [each for each in results if isinstance(each, Node)], set(stop)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += [] if node in ends else node.all_input_nodes
    return found


def _read_from(forward: set[Node], gradients: Iterable[Any]) -> set[Node]:
    """A view stands for the tensor that it is of."""
    stored = {node for node in forward if not is_view(node)}
    return stored & _ancestors(gradients, stored)
