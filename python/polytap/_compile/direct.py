"""A graph that is all networks and views runs as it is. Inductor's wrapper, the dispatcher and
AOTAutograd's wrapper would each go over hundreds of parameters before the GPU had any work."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._functorch._aot_autograd.schemas import OutputType
from torch.fx import GraphModule

from .._jobs import PLAIN
from .calls import NETWORK, Call
from .rewrite import needs_a_kernel


def needs_no_compiler(module: GraphModule) -> bool:
    return not any(map(needs_a_kernel, module.graph.nodes))


def without_compiler(module: GraphModule, calls: Sequence[Call]) -> Callable[..., Any]:
    by_name: dict[Any, Call] = {call.name: call for call in calls}
    for node in list(module.graph.find_nodes(op="call_function", target=NETWORK)):
        with module.graph.inserting_before(node):
            direct = module.graph.call_function(by_name[node.args[2]].run, node.args[:2])
        node.replace_all_uses_with(direct)
        module.graph.erase_node(node)
    forward: Callable[..., Any] = GraphModule(module, module.graph).forward
    return forward


def needs_no_wrapper(module: GraphModule, dynamos_inputs: Sequence[Any]) -> bool:
    """Whether AOTAutograd, which has just traced the graph, has nothing to do around it."""
    context = torch._guards.TracingContext.try_get()
    found = context and context.fw_metadata
    return bool(
        found
        and len(module.graph.find_nodes(op="placeholder")) == len(dynamos_inputs)
        and all(type(each) in PLAIN for each in dynamos_inputs if isinstance(each, torch.Tensor))
        and not any(each.mutates_data or each.mutates_metadata for each in found.input_info)
        and all(each.output_type == OutputType.non_alias for each in found.output_info)
        and found.grad_enabled_mutation is None
        and not found.tokens
    )
