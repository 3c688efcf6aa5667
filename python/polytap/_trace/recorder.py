"""Records the ATen operations of a call as a graph. What depends on the inputs runs on fake
tensors, whose sizes are symbols. What does not is computed for real, and becomes a constant."""

from collections.abc import Callable
from operator import getitem
from typing import Any, NoReturn

import torch
from torch import Tensor, fx
from torch._subclasses.fake_tensor import (
    DataDependentOutputException,
    DynamicOutputShapeException,
    FakeTensor,
    FakeTensorMode,
)
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from .._jobs import DTYPES
from .._launch import needs_copy
from .._network.sizes import hint
from .arithmetic import Arithmetic
from .fakes import convolution
from .snapshot import Snapshot, storage_of

aten = torch.ops.aten
_ARITHMETIC = (aten.add, aten.sub, aten.rsub, aten.mul, aten.div)
_FILLS: dict[Any, Callable[..., Any]] = {  # each finds the number among the arguments
    **dict.fromkeys((aten.zeros, aten.zeros_like, aten.new_zeros, aten.zero), lambda *_: 0),
    **dict.fromkeys((aten.ones, aten.ones_like, aten.new_ones), lambda *_: 1),
    **dict.fromkeys((aten.full, aten.full_like, aten.new_full), lambda *given: given[-1]),
}
_FAKES = {aten.convolution.default: convolution}


class TraceRefusal(NotImplementedError):
    def __init__(self, operation: Any, module: str, why: str) -> None:
        where = f'module "{module}"' if module else "the model's own forward"
        super().__init__(
            f"polytap.trace cannot take {operation} in {where}: {why}. "
            'torch.compile(model, backend="polytap") leaves such operations to PyTorch.'
        )


class Recorder(TorchDispatchMode):
    def __init__(self, snapshot: Snapshot, fake_mode: FakeTensorMode) -> None:
        super().__init__()
        self.graph = fx.Graph()
        self.constants: dict[fx.Node, Tensor] = {}
        self.arithmetic = Arithmetic()
        self.modules: list[str] = []  # the innermost comes last
        self._snapshot, self._fake_mode = snapshot, fake_mode
        self._nodes: dict[Tensor, fx.Node] = {}
        self._computed: dict[int, Tensor] = {}  # real results, by storage
        self._read: set[int] = set()  # the storages of the constants

    def add_input(self, tensor: Tensor, name: str) -> fx.Node:
        return self._keep(self.graph.placeholder(name), tensor)

    def node_of(self, tensor: Tensor) -> fx.Node:
        if not isinstance(tensor, FakeTensor):
            tensor = self._own(tensor)
        if tensor not in self._nodes:
            self.arithmetic.rely_on(tensor)
            self._read.add(storage_of(tensor))
            constant = tensor.clone() if needs_copy(tensor) else tensor.detach()
            node = self._nodes[tensor] = self.graph.placeholder("constant")
            node.meta["val"] = self._fake_mode.from_tensor(constant, static_shapes=True)
            self.constants[node] = constant
        return self._nodes[tensor]

    def __torch_dispatch__(
        self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        if operator.namespace == "prim" or operator.__name__.startswith(("sym_", "is_contiguous")):
            return operator(*arguments, **(keywords or {}))  # questions about a fake's sizes
        leaves, structure = tree_flatten((arguments, keywords or {}))
        if operator._schema.is_mutable:
            self._check_write(operator, arguments, leaves)
        if torch.Tag.nondeterministic_seeded in operator.tags or any(
            isinstance(leaf, FakeTensor) for leaf in leaves
        ):
            return self._record(operator, leaves, structure)
        leaves = [self._own(leaf) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        if not any(map(self.arithmetic.has, leaves)):
            return self._compute(operator, leaves, structure)
        if operator is aten._local_scalar_dense.default:
            self.arithmetic.rely_on(leaves[0])
            return leaves[0].item()
        result = self._compute(operator, [*map(hint, leaves)], structure)
        if isinstance(result, Tensor) and result.dim() == 0:
            self.arithmetic.note(operator, tree_unflatten(leaves, structure), result)
            return result
        if any(isinstance(each, Tensor) for each in tree_leaves(result)):
            return self._record(operator, leaves, structure)
        for leaf in leaves:  # such as torch.equal(), whose answer the model may branch on
            if isinstance(leaf, Tensor):
                self.arithmetic.rely_on(leaf)
        return result

    def _own(self, tensor: Tensor) -> Tensor:
        return tensor if storage_of(tensor) in self._computed else self._snapshot.own(tensor)

    def _compute(self, operator: Any, leaves: list[Any], structure: Any) -> Any:
        arguments, keywords = tree_unflatten(leaves, structure)
        result = operator(*arguments, **keywords)
        given = {storage_of(leaf) for leaf in leaves if isinstance(leaf, Tensor)}
        for each in tree_leaves(result):
            if isinstance(each, Tensor) and storage_of(each) not in given:
                self._computed[storage_of(each)] = each
        return result

    def _check_write(self, operator: Any, arguments: Any, leaves: list[Any]) -> None:
        """Functionalisation has removed all writes, except to constants."""
        target = arguments[0] if len(operator._schema.returns) == 1 else None
        writable = self._computed.keys() - self._read
        if not isinstance(target, Tensor) or storage_of(target) not in writable:
            self._refuse(operator, "it changes the model's state, as training mode does")
        if any(isinstance(leaf, FakeTensor) or self.arithmetic.has(leaf) for leaf in leaves):
            self._refuse(operator, "it writes in place to a tensor made from parameters")

    def _record(self, operator: Any, leaves: list[Any], structure: Any) -> Any:
        if operator.overloadpacket in _ARITHMETIC:
            leaves = [self._as_operand(leaf, leaves) for leaf in leaves]
        nodes = [self.node_of(leaf) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        fakes = [each.meta["val"] if isinstance(each, fx.Node) else each for each in nodes]
        arguments, keywords = tree_unflatten(fakes, structure)
        try:
            with self._fake_mode:
                result = _FAKES.get(operator, operator)(*arguments, **keywords)
        except (DataDependentOutputException, DynamicOutputShapeException):
            self._refuse(operator, "what the model does next depends on a tensor's values")
        if fill := _FILLS.get(operator.overloadpacket):
            return self._record_fill(fill(*arguments), result)
        node = self.graph.call_function(operator)
        node.args, node.kwargs = tree_unflatten(nodes, structure)  # with sizes as they are
        node.meta["nn_module_stack"] = {"": (self._module(),)}
        self._keep(node, result)
        if isinstance(result, list | tuple):
            for index, part in enumerate(result):
                self._keep(self.graph.call_function(getitem, (node, index)), part)
        return result

    def _record_fill(self, number: Any, result: Tensor) -> Tensor:
        """To a network, a tensor full of one number is a constant, repeated."""
        number = type(hint(number))(number)
        constant = torch.full((), number, dtype=result.dtype, device=result.device)
        self._computed[storage_of(constant)] = constant
        self._keep(
            self.graph.call_function(aten.expand.default, (self.node_of(constant), [])), result
        )
        return result

    def _as_operand(self, leaf: Any, leaves: list[Any]) -> Any:
        """A constant may be an integer mask, or a scalar of any type on the CPU."""
        traced = next((each for each in leaves if isinstance(each, FakeTensor)), None)
        if traced is None or not isinstance(leaf, Tensor) or isinstance(leaf, FakeTensor):
            return leaf
        leaf = self._own(leaf)
        if leaf.dim() == 0 and traced.dim() > 0 and leaf is not leaves[0]:
            self.arithmetic.rely_on(leaf)
            return leaf.item()
        promoted = traced.dim() > 0 if leaf.dim() == 0 else not leaf.is_floating_point()
        if not promoted or leaf.is_complex() or traced.dtype not in DTYPES:
            return leaf
        self.arithmetic.rely_on(leaf)
        converted = leaf.to(
            traced.device if leaf.dim() == 0 else leaf.device, traced.dtype, copy=True
        )
        self._computed[storage_of(converted)] = converted
        return converted

    def _keep(self, node: fx.Node, result: Any) -> fx.Node:
        node.meta["val"] = result
        if isinstance(result, Tensor):
            self._nodes[result] = node
        return node

    def _module(self) -> str:
        return self.modules[-1] if self.modules else ""

    def _refuse(self, operator: Any, why: str) -> NoReturn:
        raise TraceRefusal(operator.overloadpacket, self._module(), why) from None
