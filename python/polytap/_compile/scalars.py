"""A float that has changed between compiles reaches the graph as a scalar tensor on the CPU. A
network has one device, so a step with such an operand would cut its region in two."""

import torch
from torch.fx import Graph, Node

from .._jobs import DTYPES
from .._network.translate import value_of

aten = torch.ops.aten
_ARITHMETIC = (aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor)


def move_scalars(graph: Graph) -> None:
    """Each is multiplied by a one on its user's device. Inductor passes it to that kernel as an
    argument, where a copy would wait for the GPU."""
    for node in list(graph.nodes):
        if node.target in _ARITHMETIC and not value_of(node).is_cpu:
            for scalar in filter(_is_host_scalar, node.all_input_nodes):
                node.replace_input_with(scalar, _moved(graph, scalar, node))


def _is_host_scalar(node: Node) -> bool:
    value = value_of(node)
    return isinstance(value, torch.Tensor) and value.is_cpu and value.dtype in DTYPES


def _moved(graph: Graph, scalar: Node, user: Node) -> Node:
    dtype, result = value_of(scalar).dtype, value_of(user)
    with graph.inserting_before(user):
        one = graph.call_function(
            aten.full.default, ([], 1), {"dtype": dtype, "device": result.device}
        )
        moved = graph.call_function(aten.mul.Tensor, (one, scalar))
    for node in (one, moved):
        node.meta["val"] = result.new_empty((), dtype=dtype)
    return moved
