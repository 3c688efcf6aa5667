"""Replaces each region of a graph with the call of a network."""

import operator
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import torch
from torch._inductor.pattern_matcher import stable_topological_sort
from torch.fx import Graph, GraphModule, Node

from .._network.graph import Guards, Refusal, require
from .._network.landmarks import MARKED
from .._network.sizes import SYMBOLIC, hint
from .._network.translate import (
    module_name,
    operation_name,
    tensors_read_by,
    translate,
    value_of,
)
from .._side_by_side import side_by_side
from .accounts import Account
from .calls import ANY_LAYOUT, NETWORK, Call
from .regions import NO_SUM, find_regions, is_view, products_worth_taking, why_inductor_is_better
from .scalars import move_scalars
from .symbols import Symbols


class _Region(NamedTuple):
    nodes: list[Node]
    inputs: list[Node]
    numbers: list[Node]
    outputs: list[Node]
    call: Call


def rewrite(
    module: GraphModule,
    parameters: Collection[int],
    takes_steps: bool,
    backward: bool,
    account: Account,
) -> list[Call]:
    """`parameters` has their positions among the graph's inputs. Without `takes_steps`, a network
    holds only sums."""
    graph = module.graph
    symbols = Symbols(graph)
    symbols.detach_sizes()
    if takes_steps:
        move_scalars(graph)
    inputs = list(graph.find_nodes(op="placeholder"))
    weights = {inputs[i] for i in parameters}.union(graph.find_nodes(op="get_attr"))
    guards = Guards.NONE if backward else Guards.FEW

    nodes = _live_nodes(graph)
    reasons = {node: obstacle(node, takes_steps, guards) for node in nodes}
    if takes_steps:
        reasons |= dict.fromkeys(products_worth_taking(reasons), "")
    live, regions = set(nodes), []
    for members in find_regions(nodes, lambda node: not reasons[node]):
        outputs = _outputs(members, live)
        try:
            translation = translate(members, outputs, weights.__contains__, guards)
            translation.in_any_layout = [
                i for i, each in enumerate(outputs) if ANY_LAYOUT in each.meta
            ]
            call = Call(translation)
            require(symbols.cover(call.program.symbols), "its sizes do not follow from the inputs'")
        except Refusal as refusal:
            reasons.update(dict.fromkeys(members, str(refusal)))
            continue
        numbers = [symbols[each] for each in call.program.symbols]
        regions.append(_Region(members, translation.sources, numbers, outputs, call))

    taken: list[_Region] = []
    for region, outcome in zip(regions, _prepare(regions), strict=True):
        if isinstance(outcome, str):
            taken.append(region)
            account.networks.append((len(region.nodes), outcome))
        else:
            reasons.update(dict.fromkeys(region.nodes, str(outcome)))
    gone = {node for region in taken for node in region.nodes}
    for node in nodes:
        if node not in gone and needs_a_kernel(node):
            account.left[operation_name(node), reasons[node] or NO_SUM].append(module_name(node))

    for region in reversed(taken):  # so that the inputs of each are still the nodes that it knows
        _replace(graph, region)
    for each in module.modules():
        if isinstance(each, GraphModule):
            _drop_landmarks(each.graph)
            stable_topological_sort(each.graph)
            _drop_dead_nodes(each.graph)
            each.recompile()
    return [region.call for region in taken]


def _live_nodes(graph: Graph) -> list[Node]:
    """All but the parts that a landmark stands for."""
    live: set[Node] = set()
    for node in reversed(graph.nodes):
        if node in live or _must_run(node):
            live.add(node)
            live.update(tensors_read_by(node) if node.target in MARKED else node.all_input_nodes)
    return [node for node in graph.nodes if node in live]


def _must_run(node: Node) -> bool:
    """To PyTorch all attention is random, so one that a network has replaced would still run."""
    return node.is_impure() and not operation_name(node).startswith("aten._scaled_dot_product")


def _drop_dead_nodes(graph: Graph) -> None:
    for node in reversed(graph.nodes):
        if not node.users and not _must_run(node):
            graph.erase_node(node)


def obstacle(node: Node, takes_steps: bool, guards: Guards) -> str:
    """Why the node stays out of every network, or ""."""
    if node.op != "call_function" or isinstance(value_of(node), (*SYMBOLIC, int, float)):
        return "it is not an operation on tensors"
    if node.target is operator.getitem:
        return obstacle(node.all_input_nodes[0], takes_steps, guards)
    try:
        translate([node], [], lambda _: False, guards)
    except Refusal as refusal:
        return str(refusal)
    return why_inductor_is_better(node, takes_steps)


def _outputs(members: list[Node], live: set[Node]) -> list[Node]:
    """A view that is needed outside is taken there, so that it still aliases what it did."""
    inside, needed = set(members), set()
    for node in reversed(members):
        users = [user for user in node.users if user in live]
        if any(user not in inside or (user in needed and is_view(user)) for user in users):
            needed.add(node)
    return [node for node in members if node in needed and not is_view(node)]


def _prepare(regions: list[_Region]) -> list[str | NotImplementedError]:
    """Each region's explanation, or why the library refuses it."""
    return side_by_side(
        [
            partial(
                region.call.prepare,
                region.call.program.settings(),
                tuple(hint(value_of(node)) for node in region.numbers),
            )
            for region in regions
        ],
        "networks",
    )


def _replace(graph: Graph, region: _Region) -> None:
    with graph.inserting_before(region.nodes[-1].next):
        call = graph.call_function(NETWORK, (region.inputs, region.numbers, region.call.name))
        call.meta["val"] = region.call.results
        for index, output in enumerate(region.outputs):
            result = graph.call_function(operator.getitem, (call, index))
            result.meta["val"] = value_of(output)
            output.replace_all_uses_with(result)


def _drop_landmarks(graph: Graph) -> None:
    """Each becomes a copy, which Inductor removes unless an output would then alias an input."""
    for node in list(graph.nodes):
        if node.target in MARKED:
            with graph.inserting_before(node):
                copy = graph.call_function(torch.ops.aten.clone.default, node.args[:1])
            node.replace_all_uses_with(copy, propagate_meta=True)
            graph.erase_node(node)
            copy.name = node.name  # by which PyTorch 2.4 knows the outputs whose strides it keeps


def needs_a_kernel(node: Node) -> bool:
    idle = node.target in (NETWORK, operator.getitem) or is_view(node)
    return (
        node.op == "call_function" and not idle and not isinstance(value_of(node), (*SYMBOLIC, int))
    )
