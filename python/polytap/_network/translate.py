"""Reads the nodes of a functional ATen graph, each of which has a fake result in meta["val"]."""

import operator
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx

from .._jobs import DTYPES
from .._obstacles import device_obstacle
from .graph import Graph, Guards, Refusal, Value, require
from .landmarks import MARKED
from .nodes import Role
from .operators import TRANSLATORS
from .sizes import SYMBOLIC, hint


def value_of(node: fx.Node) -> Any:
    return node.meta.get("val")


def operator_of(node: fx.Node) -> Any:
    return MARKED.get(node.target, node.target)


def arguments_of(node: fx.Node) -> list[Any]:
    """All of them, by position. A landmark's are those of the operation that it stands for."""
    if node.target is operator.getitem:
        return list(node.args)
    given = node.args[1:] if node.target in MARKED else node.args
    rest = operator_of(node)._schema.arguments[len(given) :]
    return [*given, *(node.kwargs.get(each.name, each.default_value) for each in rest)]


def tensors_read_by(node: fx.Node) -> list[fx.Node]:
    found: dict[fx.Node, None] = {}
    given = node.args[1:] if node.target in MARKED else node.args
    fx.node.map_arg((given, node.kwargs), found.setdefault)
    return [each for each in found if not isinstance(value_of(each), (*SYMBOLIC, int, float))]


def operation_name(node: fx.Node) -> str:
    target = operator_of(node)
    return str(getattr(target, "overloadpacket", None) or getattr(target, "__name__", target))


def module_name(node: fx.Node) -> str:
    """Such as "layers.0.conv", or "" for the model's own forward."""
    modules = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    path: str = next(reversed(modules.values()), ("",))[0]
    # Dynamo's are expressions, such as L['self']._modules['layers'][0].conv.
    if "']" not in path:
        return path
    names = re.findall(r"\w+", path.split("']", 1)[1])
    return ".".join(name for name in names if name != "_modules")


@dataclass
class Translation:
    graph: Graph
    device: torch.device
    sources: list[fx.Node]  # in the order of the graph's sources
    outputs: list[Value]
    results: list[Tensor]  # the outputs, as fake tensors
    in_any_layout: Collection[int] = ()  # the outputs whose strides the library may choose


class Untranslatable(Refusal):
    def __init__(self, node: fx.Node, why: str) -> None:
        super().__init__(why)
        self.node = node


def translate(
    nodes: Iterable[fx.Node],
    outputs: Sequence[fx.Node],
    is_parameter: Callable[[fx.Node], bool],
    guards: Guards,
) -> Translation:
    """Whatever the nodes read from elsewhere becomes a source."""
    graph = Graph(guards)
    values: dict[fx.Node, Any] = {}
    sources: list[fx.Node] = []
    devices: set[torch.device] = set()

    def read(node: fx.Node) -> Any:
        tensor = value_of(node)
        if isinstance(tensor, (*SYMBOLIC, int, float)):
            return tensor
        if node not in values:
            _check_tensor(tensor, devices)
            role = Role.PARAMETER if is_parameter(node) else Role.INPUT
            values[node] = graph.source(role, node.name, tensor)
            sources.append(node)
        return values[node]

    try:
        for node in nodes:
            values[node] = _translate_node(graph, node, read, devices)
        results = [read(node := each) for each in outputs]
    except Refusal as refusal:
        raise Untranslatable(node, str(refusal)) from None
    return Translation(graph, devices.pop(), sources, results, [*map(value_of, outputs)])


def _translate_node(
    graph: Graph, node: fx.Node, read: Callable[[fx.Node], Any], devices: set[torch.device]
) -> Any:
    if node.target is operator.getitem:
        parts: Any = fx.node.map_arg(node.args[0], read)
        return parts[node.args[1]]
    require(operator_of(node) in TRANSLATORS, "a network has no such operation")
    result = graph.result = value_of(node)
    for tensor in result if isinstance(result, list | tuple) else [result]:
        _check_tensor(tensor, devices)
    graph.name = module_name(node) or node.name
    arguments: Any = fx.node.map_arg(arguments_of(node), read)
    found = TRANSLATORS[operator_of(node)](graph, *arguments)
    if isinstance(found, Value):
        return graph.conform(found, result)
    return [graph.conform(*pair) for pair in zip(found, result, strict=True)]


def _check_tensor(tensor: Any, devices: set[torch.device]) -> None:
    require(isinstance(tensor, Tensor), "it works on something other than a tensor")
    require(tensor.dtype in DTYPES, f"polytap does not take {tensor.dtype}")
    require(tensor.layout == torch.strided and not tensor.is_nested, "a tensor is not strided")
    sizes = *tensor.shape, *tensor.stride()
    require(None not in map(hint, sizes), "a size depends on a tensor's values")
    require(not (obstacle := device_obstacle(tensor.device)), obstacle)
    devices.add(tensor.device)
    require(len(devices) == 1, f"it has tensors on {' and '.join(sorted(map(str, devices)))}")
