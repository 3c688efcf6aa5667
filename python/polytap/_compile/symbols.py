"""Sizes in a graph, computed from its inputs alone."""

import contextlib
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Graph, Node, Proxy
from torch.fx.proxy import GraphAppendingTracer
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from .._network.sizes import expression, symbols_in
from .._network.translate import value_of

aten = torch.ops.aten


class Symbols:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._nodes: dict[Any, Node] = {}
        inputs = list(graph.find_nodes(op="placeholder"))
        self._start = next(node for node in graph.nodes if node.op != "placeholder")
        for node in inputs:
            if isinstance(size := value_of(node), torch.SymInt):
                self._nodes.setdefault(expression(size), node)
        for node in inputs:
            if isinstance(tensor := value_of(node), torch.Tensor) and not tensor.is_nested:
                self._read(node, aten.sym_size.int, tensor.shape)
                if tensor.layout == torch.strided:
                    self._read(node, aten.sym_stride.int, tensor.stride())

    def _read(self, tensor: Node, question: Any, sizes: Any) -> None:
        for axis, size in enumerate(sizes):
            if getattr(found := expression(size), "is_Symbol", False) and found not in self._nodes:
                with self._graph.inserting_before(self._start):
                    self._nodes[found] = self._graph.call_function(question, (tensor, axis))
                self._nodes[found].meta["val"] = size

    def __getitem__(self, symbol: Any) -> Node:
        return self._nodes[symbol]

    def cover(self, symbols: Iterable[Any]) -> bool:
        return all(symbol in self._nodes for symbol in symbols)

    def detach_sizes(self) -> None:
        """A tensor whose size is asked for would otherwise have to leave its network."""
        for node in self._graph.find_nodes(op="call_function", target=aten.sym_size.int):
            size = value_of(node)
            if node.all_input_nodes[0].op != "placeholder" and self.cover(symbols_in([size])):
                with contextlib.suppress(KeyError, NotImplementedError):  # an unusual function
                    self._replace(node, self._compute(node, expression(size)))

    def _compute(self, before: Node, size: Any) -> Any:
        if isinstance(size, int):
            return size
        tracer, last = GraphAppendingTracer(self._graph), before.prev
        proxies = {symbol: Proxy(self._nodes[symbol], tracer) for symbol in size.free_symbols}
        with self._graph.inserting_before(before):
            result = sympy_interp(PythonReferenceAnalysis, proxies, size)
        while (last := last.next) is not before:
            last.meta["val"] = last.target(*torch.fx.node.map_arg(last.args, value_of))  # type: ignore[operator]
        return result.node

    def _replace(self, node: Node, size: Any) -> None:
        for user in list(node.users):
            swapped: Any = torch.fx.node.map_arg(
                (user.args, user.kwargs), lambda each: size if each is node else each
            )
            user.args, user.kwargs = swapped
        self._graph.erase_node(node)
