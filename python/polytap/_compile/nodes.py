"""What the nodes of Dynamo's graphs are and do. They call torch's Python functions and methods,
in place or not, and carry a fake tensor, whose sizes may be symbolic, as their example value."""

import inspect
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.fx.node import map_arg

from .._jobs import DTYPES
from .._obstacles import device_obstacle

_Found = TypeVar("_Found")
_HOMES = (torch, F, torch._C._nn, operator)
_AUGMENTED = {"add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"}
_AUGMENTED |= {"and", "or", "xor", "lshift", "rshift"}
_RESHAPING = {"squeeze", "unsqueeze", "t", "transpose", "swapaxes", "swapdims", "as_strided"}
_RESHAPING |= {"resize", "resize_as", "set"}
_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool, torch.Size, int, float)


class NoMatch(Exception):
    """A node is not one that a chain can take."""


def require(condition: Any) -> None:
    if not condition:
        raise NoMatch


def _full_name(node: Node) -> str:
    if node.op == "call_method":
        return str(node.target)
    name = getattr(node.target, "__name__", "")
    if node.op != "call_function" or all(getattr(h, name, None) is not node.target for h in _HOMES):
        return ""
    return f"{name[1:]}_" if name[0] == "i" and name[1:] in _AUGMENTED else name


def name_of(node: Node) -> str:
    """Such as "add" for +, +=, torch.add and Tensor.add_. It is "" for what is not PyTorch's."""
    return _full_name(node).removesuffix("_")


def value_of(argument: Any) -> Any:
    return argument.meta.get("example_value") if isinstance(argument, Node) else argument


def hint(size: Any) -> Any:
    """A size's value in the call that is being compiled; None if it depends on data."""
    return size.node.hint if isinstance(size, torch.SymInt) else size


def is_tensor(argument: Any) -> bool:
    """Whether it is a tensor that polytap can take."""
    tensor = value_of(argument)
    return (
        type(tensor) is FakeTensor
        and tensor.dtype in DTYPES
        and tensor.layout == torch.strided
        and all(hint(size) for size in tensor.shape)
        and all(hint(each) is not None for each in (*tensor.stride(), tensor.storage_offset()))
        and not device_obstacle(tensor.device)
    )


def same_sizes(a: Iterable[Any], b: Iterable[Any]) -> bool:
    a, b = tuple(a), tuple(b)
    return len(a) == len(b) and all(
        statically_known_true(i == j) for i, j in zip(a, b, strict=True)
    )


def constant(argument: Any) -> Any:
    """The number, or the numbers. A symbolic one is fixed: another value then compiles anew."""
    value = value_of(argument)
    if isinstance(value, list | tuple):
        return tuple(map(constant, value))
    if isinstance(value, torch.SymInt | torch.SymFloat):
        require(value.node.hint is not None)
        return int(value) if isinstance(value, torch.SymInt) else float(value)
    require(type(value) in (int, float, str))
    return value


def literal(sizes: Any) -> tuple[int, ...]:
    """For sizes that may follow the input's, which constant() would fix."""
    sizes = tuple(sizes) if isinstance(sizes, list | tuple) else (sizes,)
    require(all(type(size) is int for size in sizes))
    return tuple(sizes)


def read(reader: Callable[..., _Found], context: Any, node: Node) -> _Found:
    """Calls the reader with the node's arguments, if it knows them all."""
    try:
        inspect.signature(reader).bind(context, *node.args, **node.kwargs)
    except TypeError:
        raise NoMatch from None
    return reader(context, *node.args, **node.kwargs)


def is_in_place(node: Node) -> bool:
    """Whether it writes to its first argument. An `inplace` flag is always the last."""
    name = _full_name(node)
    flagged = getattr(F, name, None) is node.target and (None, *node.args)[-1] is True
    return name.endswith("_") or bool(node.kwargs.get("inplace")) or flagged


def changes_a_shape(node: Node) -> bool:
    return is_in_place(node) and name_of(node) in _RESHAPING


def is_inert(node: Node) -> bool:
    """Whether a read may move past it: it surely writes to no tensor and switches no mode."""
    if node.op in ("placeholder", "get_attr"):
        return True
    name, value = name_of(node), value_of(node)
    if not name or is_in_place(node) or "out" in node.kwargs or name.endswith("_norm"):
        return False  # a norm may update its running statistics
    return isinstance(value, (torch.Tensor, tuple, *_SYMBOLS))


def emit(before: Node, target: Any, *arguments: Any) -> Node:
    """A new call of a function, or of the method of that name, with its example value."""
    graph, values = before.graph, map_arg(arguments, value_of)
    method = isinstance(target, str)
    with graph.inserting_before(before):
        node = graph.create_node("call_method" if method else "call_function", target, arguments)
    with value_of(before).fake_mode:
        node.meta["example_value"] = (getattr(torch.Tensor, target) if method else target)(*values)
    return node


def drop_idle_nodes(graph: Graph) -> None:
    """Removes what would split a chain though it does nothing."""
    for node in graph.nodes:
        if _returns_its_input(node):
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)
    for node in reversed(graph.nodes):
        is_size = isinstance(value_of(node), _SYMBOLS) and name_of(node) not in ("", "item")
        if not node.users and (is_size or node.target is getattr):
            graph.erase_node(node)


def _returns_its_input(node: Node) -> bool:
    if not (node.args and is_tensor(node) and is_tensor(node.args[0])):
        return False
    name, new, old = name_of(node), value_of(node), value_of(node.args[0])
    if name in ("reshape", "view"):
        return new.dtype == old.dtype and same_sizes(new.shape, old.shape)
    training = node.args[2] if len(node.args) > 2 else node.kwargs.get("training")
    return name in ("dropout", "dropout1d", "dropout2d", "dropout3d") and training is False
