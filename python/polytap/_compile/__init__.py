"""torch.compile's back end "polytap": each chain becomes one call, and Inductor gets the rest."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._inductor import list_mode_options
from torch._inductor.compile_fx import compile_fx
from torch.fx import GraphModule, Node

from .._jobs import Signature
from .._operator import LAYER, LAYER_WITHOUT_GRADIENT, encode
from .._survey import Call, prepare_all
from .chains import Chain, find_chains
from .folds import gather_folds
from .nodes import changes_a_shape, drop_idle_nodes, emit, hint, value_of

# Inductor would interleave parallel branches, and so keep more tensors alive than eager does.
_SETTINGS = {"reorder_for_locality": False}


def backend(
    module: GraphModule,
    inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """`mode` and `options` are Inductor's."""
    fuse(module)
    settings = {**_SETTINGS, **list_mode_options(mode or "default"), **(options or {})}
    settings = {name.replace("-", "_"): value for name, value in settings.items()}
    return compile_fx(module, inputs, config_patches=settings)


def fuse(module: GraphModule) -> None:
    graph = module.graph
    if any(map(changes_a_shape, graph.nodes)):  # then the nodes' example values cannot be trusted
        return
    drop_idle_nodes(graph)
    chains = find_chains(graph)
    calls = [_call_of(chain) for chain in chains]
    refusals = prepare_all(set(calls))
    # From the last, so that a chain's tensors are still in the graph when it is replaced.
    fused: set[Node] = set()
    for chain, call in zip(reversed(chains), reversed(calls), strict=True):
        if call not in refusals:
            fused.add(_replace(chain, fused))
    gather_folds(graph)
    graph.lint()
    module.recompile()


def _call_of(chain: Chain) -> Call:
    """The call as it will first be made, so that all the kernels can be compiled side by side."""

    def signature(tensor: torch.Tensor) -> Signature:
        sizes, strides = (tuple(map(hint, each)) for each in (tensor.shape, tensor.stride()))
        misalignment = hint(tensor.storage_offset()) * tensor.element_size() & 15
        return Signature(sizes, strides, tensor.dtype, tensor.device, misalignment)

    layer, tensors = chain.lower()
    return Call(layer, tuple(node and signature(value_of(node)) for node in tensors))


def _replace(chain: Chain, later: set[Node]) -> Node:
    """The `later` chains take their tensors with any strides."""
    layer, tensors = chain.lower()
    end = chain.end
    operator = LAYER if value_of(end).requires_grad else LAYER_WITHOUT_GRADIENT
    fused = emit(end, operator, *tensors[:3], tensors[3:], *encode(layer))
    end.replace_all_uses_with(fused if end.users.keys() <= later else _laid_out_as(end, fused))
    for node in sorted(chain.nodes, reverse=True):
        node.graph.erase_node(node)
    return fused


def _laid_out_as(old: Node, new: Node) -> Node:
    """A later view() may count on the order of the axes in memory. Usually this copies nothing."""
    strides = [hint(stride) for stride in value_of(old).stride()]
    order = sorted(range(len(strides)), key=lambda axis: -strides[axis])
    dense = emit(old, "contiguous", emit(old, "permute", new, order))
    return emit(old, "permute", dense, [order.index(axis) for axis in range(len(order))])
