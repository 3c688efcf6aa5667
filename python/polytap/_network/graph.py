"""A network's description, which is kept: PyTorch's settings may call for it to be built anew."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import torch
from torch import Tensor

from .. import _C
from .._jobs import DTYPES
from .._layer import Sizes, StepKind
from .nodes import ANY_SIZE, Kind, Node, Role, Source, size_of_axis, symbol
from .sizes import SYMBOLIC, Size, expression, hint, same, settled


class Refusal(Exception):
    """Why an operation cannot join a network."""


def require(condition: Any, why_not: str) -> None:
    if not condition:
        raise Refusal(why_not)


@dataclass(frozen=True, eq=False)
class Value:
    index: int  # in Graph.entries
    dtype: torch.dtype
    known: Sizes  # to the library, which has an axis of size 1 for a scalar
    shape: tuple[Any, ...]  # to PyTorch; None for a size that it was never asked about
    unreshaped: "Value | None" = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    def axis(self, dim: int) -> int:
        return dim % max(self.rank, 1)


class Guards(IntEnum):
    """Which new conditions a translation may put on the calls that it serves."""

    NONE = 0  # a backward pass is compiled after Dynamo has made its guards
    FEW = 1  # none that would compile anew for every length, as x / x.shape[-1] would need
    ANY = 2


class Graph:
    def __init__(self, guards: Guards) -> None:
        self._guards = guards
        self.entries: list[Source | Node] = []
        self.symbols: dict[Any, int] = {}  # each expression's index
        self.name = ""  # for the nodes that come next
        self.result: Any = None  # the fake result of the operation that is being translated
        # The library checks each node as it comes, and says what it knows of the result.
        self._draft = _C.new_network((0, 0), 1)
        self._drafted: list[int] = []

    # ---- Numbers ----

    def fixed(self, number: Any) -> Any:
        """For what a node holds as a constant. Another value of it then needs another graph."""
        if isinstance(number, list | tuple):
            return tuple(map(self.fixed, number))
        if not isinstance(number := settled(number), SYMBOLIC):
            return number
        require(self._guards and hint(number) is not None, "one of its arguments varies")
        kinds = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
        return kinds[type(number)](number)

    def number(self, number: Any) -> Any:
        """For arithmetic, which can do without a network."""
        if isinstance(settled(number), SYMBOLIC) and self._guards < Guards.ANY:
            is_size = any(each.is_integer for each in number.node.expr.free_symbols)
            require(not is_size, "it computes with a size that varies")
        return self.fixed(number)

    def holds(self, condition: Any) -> bool:
        if isinstance(condition, torch.SymBool) and not condition.node.expr.free_symbols:
            return bool(condition.node.expr)
        return bool(self.fixed(condition))

    def shape_of(self, tensor: Tensor) -> tuple[Size, ...]:
        """The library broadcasts only an axis that is known to be 1."""
        return tuple(
            self.fixed(size) if self._guards and hint(size) == 1 else settled(size)
            for size in tensor.shape
        )

    def size(self, size: Size, first_input: Value, likely_axis: int = 0) -> int:
        """What stands for the size in a node."""
        found = expression(size)
        if isinstance(found, int):
            return found
        require(hint(size) is not None, "one of its sizes depends on a tensor's values")
        axes = [axis for axis, own in enumerate(first_input.shape) if same([own], [size])]
        if axes:
            return size_of_axis(likely_axis if likely_axis in axes else axes[0])
        return symbol(self.symbols.setdefault(found, len(self.symbols)))

    # ---- Tensors and nodes ----

    def source(self, role: Role, name: str, tensor: Tensor) -> Value:
        shape = self.shape_of(tensor)
        known = tuple(size if isinstance(size, int) else ANY_SIZE for size in shape) or (1,)
        source = Source(Role.INPUT if ANY_SIZE in known else role, name, known, tensor.dtype)
        self._draft_entry(source)
        return Value(len(self.entries) - 1, tensor.dtype, known, shape)

    def node(self, kind: Kind, *inputs: Value, **fields: Any) -> Value:
        known = self._draft_entry(Node(kind, tuple(v.index for v in inputs), self.name, **fields))
        dtype = inputs[0].dtype if len({v.dtype for v in inputs}) == 1 else torch.float32
        shape = tuple(None if size == ANY_SIZE else size for size in known)
        return Value(len(self.entries) - 1, dtype, known, shape)

    def _draft_entry(self, entry: Source | Node) -> Sizes:
        try:
            drafted, known = add_entry(self._draft, entry, self._drafted)
        except RuntimeError as error:
            raise Refusal(str(error).split("): ", 1)[-1]) from None  # less the draft's own number
        self.entries.append(entry)
        self._drafted.append(drafted)
        return known

    def step(self, kind: StepKind, v: Value, *parameters: Any) -> Value:
        """Parameters that are values come before those that are numbers."""
        operands = [each for each in parameters if isinstance(each, Value)]
        numbers = [0 if isinstance(each, Value) else self.number(each) for each in parameters]
        require(not any(isinstance(each, complex) for each in numbers), "it has a complex number")
        assert all(isinstance(each, Value) for each in parameters[: len(operands)])
        a, b, *_ = (*map(float, numbers), 0.0, 0.0)
        return self.node(Kind.POINTWISE, v, *operands, step=kind, values=(a, b))

    def cast(self, v: Value, dtype: torch.dtype = torch.float32) -> Value:
        if v.dtype == dtype:
            return v
        cast = self.node(Kind.CAST, v, dtype=DTYPES[dtype])
        return replace(cast, dtype=dtype, shape=v.shape)

    def reshape(self, v: Value, shape: Iterable[Size]) -> Value:
        """A view that undoes another costs nothing, and so does not come between fused nodes."""
        shape, v = tuple(map(settled, shape)), v.unreshaped or v
        if same(shape, v.shape):
            return v
        reshaped = self.node(Kind.RESHAPE, v, sizes=self.sizes(shape, v))
        return replace(reshaped, shape=shape, unreshaped=v)

    def sizes(self, shape: Sequence[Size], first_input: Value) -> Sizes:
        return tuple(self.size(size, first_input, axis) for axis, size in enumerate(shape)) or (1,)

    def conform(self, v: Value, tensor: Tensor) -> Value:
        """Gives a value PyTorch's type, and tells the library of the sizes that PyTorch knows."""
        v, shape = self.cast(v, tensor.dtype), self.shape_of(tensor)
        pairs = list(zip(v.known, shape or (1,), strict=True))
        agree = all(known in (ANY_SIZE, hint(size)) for known, size in pairs)
        require(agree, f"polytap would give it size {v.known}, and PyTorch {shape}")
        if any(known == ANY_SIZE and isinstance(size, int) for known, size in pairs):
            sizes = (s if isinstance(s, int) else size_of_axis(i) for i, s in enumerate(shape))
            v = self.node(Kind.RESHAPE, v, sizes=tuple(sizes) or (1,))
        return replace(v, shape=shape)


def add_entry(network: "_C.Network", entry: Source | Node, values: list[int]) -> tuple[int, Sizes]:
    """`values` has the library's number for each entry so far. Returns the next, and its sizes."""
    if isinstance(entry, Node):
        return _C.add_node(network, entry._replace(inputs=tuple(values[i] for i in entry.inputs)))
    described = entry.sizes, (), DTYPES[entry.dtype], 0
    return _C.add_tensor(network, entry.role, entry.name, described), entry.sizes
