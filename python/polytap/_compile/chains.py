"""Grows each sum into a chain, by the steps on either side of it.

A chain's call goes where its last node was, and reads all its tensors there. So nothing between
its first node and its last may write to a tensor, and no other node may need a value inside it.
"""

import contextlib
import operator
from dataclasses import dataclass, field
from typing import Any

from torch.fx import Graph, Node

from .._layer import Layer, Operation, PaddingMode
from .._spelling import Crop, Norm, Pointwise, Pool, Spelled, with_steps
from .nodes import (
    NoMatch,
    is_in_place,
    is_inert,
    is_tensor,
    literal,
    name_of,
    read,
    require,
    value_of,
)
from .patterns import NEED_CHANNELS, Site, match
from .sums import Sum, match_sum

_MOST_STEPS = 8  # each has at most two operands, and a layer at most 16


@dataclass
class Chain:
    sum: Sum
    end: Node
    nodes: set[Node]
    before: list[Spelled] = field(default_factory=list)
    then: list[Spelled] = field(default_factory=list)

    def lower(self) -> tuple[Layer, list[Any]]:
        """The layer, and the nodes of its input, weight, bias and operands."""
        layer, input, weight, bias, then = self.sum
        layer, operands = with_steps(layer, value_of(weight), self.before, [*then, *self.then])
        return layer, [input, weight, bias, *operands]

    def has_room_for(self, site: Site) -> bool:
        return len([*self.before, *self.sum.then, *self.then, *site.steps]) <= _MOST_STEPS


def find_chains(graph: Graph) -> list[Chain]:
    """In the order of their ends."""
    sums = {node: found for node in list(graph.nodes) if (found := match_sum(node))}
    chains: dict[Node, Chain] = {}
    for node, found in sums.items():
        chain = Chain(found, node, {node})
        while _take_next(chain, sums, chains):
            pass
        # A fused chain is run again for its gradients, which only a norm or a pool repays.
        heavy = any(isinstance(step, Norm | Pool) for step in chain.then)
        fused = heavy or not value_of(chain.end).requires_grad
        if not fused:
            chain = Chain(found, node, {node})
        if found.layer.rank:
            with contextlib.suppress(NoMatch):
                _take_padding(chain, node, sums)
            if fused:
                _take_previous(chain, node, sums, chains)
        chains[chain.end] = chain
    return sorted(chains.values(), key=lambda chain: chain.end)


def _can_wait(first: Node, last: Node, taken: set[Node], sums: dict[Node, Sum]) -> bool:
    """Whether the reads from `first` on can be put off until `last`. Putting them off past another
    sum would keep more tensors alive."""
    node = first
    while node is not last:
        if node not in taken and (node in sums or not is_inert(node)):
            return False
        node = node.next
    return True


def _take_next(chain: Chain, sums: dict[Node, Sum], chains: dict[Node, Chain]) -> bool:
    node = max(chain.end.users, default=None)
    site = node and match(chain.end, node)
    if not node or not site or not chain.end.users.keys() <= site.nodes:
        return False
    if not chain.has_room_for(site) or not _can_wait(
        chain.end, node, {chain.end, *site.nodes}, sums
    ):
        return False
    written: Any = node.args[0] if is_in_place(node) else chain.end
    if written is not chain.end and not (written in chains and len(written.users) == 1):
        return False  # as in `total += value`, unless nothing else can see the total
    layer, step = chain.sum.layer, site.steps[0]
    if name_of(node) in NEED_CHANNELS and (not layer.rank or site.rank != layer.rank):
        return False
    if isinstance(step, Crop) and (chain.then or layer.padding_mode == PaddingMode.CIRCULAR):
        return False
    if isinstance(step, Norm | Pool) and any(type(old) is type(step) for old in chain.then):
        return False
    chain.then += site.steps
    chain.nodes |= site.nodes
    chain.end = node
    return True


def _take_padding(chain: Chain, sum_node: Node, sums: dict[Node, Sum]) -> None:
    layer, node = chain.sum.layer, chain.sum.input

    def pad(_: None, input: Node, pad: Any, mode: str = "constant", value: Any = None) -> Sum:
        amounts = literal(pad)
        require(
            is_tensor(input) and len(amounts) <= 2 * layer.rank and min(amounts, default=0) >= 0
        )
        require(value in (None, 0) and layer.padding_mode == PaddingMode.ZEROS)
        if mode != "constant":
            require(not any(layer.padding + layer.padding_end))
            require(mode != "circular" or not any(isinstance(step, Crop) for step in chain.then))
        amounts += (0,) * (2 * layer.rank - len(amounts))
        padded = layer._replace(
            padding_mode=PaddingMode.ZEROS if mode == "constant" else PaddingMode[mode.upper()],
            padding=tuple(map(operator.add, layer.padding, amounts[-2::-2])),
            padding_end=tuple(map(operator.add, layer.padding_end, amounts[::-2])),
        )
        return chain.sum._replace(layer=padded, input=input)

    require(layer.operation == Operation.CONV and name_of(node) == "pad")
    require(_is_only_the_input(chain, {sum_node}) and _can_wait(node, sum_node, {node}, sums))
    chain.sum = read(pad, None, node)
    chain.nodes.add(node)


def _is_only_the_input(chain: Chain, readers: set[Node]) -> bool:
    input = chain.sum.input
    return input.users.keys() <= readers and input not in chain.lower()[1][1:]


def _take_previous(
    chain: Chain, sum_node: Node, sums: dict[Node, Sum], chains: dict[Node, Chain]
) -> None:
    """Only if the steps start from a tensor that is stored anyway. Otherwise Inductor does them at
    no cost, in the kernel that computes it."""
    trial = Chain(chain.sum, chain.end, set(chain.nodes), [], chain.then)
    while (node := trial.sum.input) not in chains and _is_only_the_input(trial, trial.nodes):
        site = next(filter(None, (match(source, node) for source in node.all_input_nodes)), None)
        if not site or is_in_place(node) or not trial.has_room_for(site):
            break
        if name_of(node) in NEED_CHANNELS and site.rank != chain.sum.layer.rank:
            break
        if not all(isinstance(step, Pointwise) for step in site.steps):
            break
        if not _can_wait(min(site.nodes), sum_node, trial.nodes | site.nodes, sums):
            break
        trial.sum = trial.sum._replace(input=site.source)
        trial.before[:0] = site.steps
        trial.nodes |= site.nodes
        source = site.source
        if source.op == "placeholder" or source in chains or source.users.keys() - trial.nodes:
            chain.sum, chain.before, chain.nodes = trial.sum, trial.before, trial.nodes
            return
