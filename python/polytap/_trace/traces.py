"""One trace of a model: its network, and the conditions on sizes under which that is the model."""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.source import LocalSource
from torch._subclasses.fake_tensor import FakeTensorMode, is_fake
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils._pytree import tree_flatten, tree_unflatten

from .. import _C
from .._jobs import DTYPES
from .._layer import Sizes
from .._network.graph import Guards
from .._network.landmarks import marking_composites
from .._network.program import Program, Settings
from .._network.sizes import evaluate, hint
from .._network.translate import (
    Translation,
    Untranslatable,
    module_name,
    operation_name,
    tensors_read_by,
    translate,
)
from .._obstacles import device_obstacle
from .fakes import dense, order_of
from .recorder import Recorder, TraceRefusal
from .snapshot import Snapshot


class Form(NamedTuple):
    """All of a call's arguments but their sizes."""

    tensors: tuple[tuple[torch.dtype, torch.device, Sizes], ...]  # type, device, order of axes
    others: Any  # from _split()


def form_of(tensors: Sequence[Tensor], others: Hashable) -> Form:
    return Form(tuple((each.dtype, each.device, order_of(each)) for each in tensors), others)


class Trace:
    def __init__(self, snapshot: Snapshot, form: Form, numbers: Sizes) -> None:
        """`numbers` has the sizes of all the tensors, in a row."""
        _check(form)
        self.form = form
        self._runners: dict[Settings, _C.Runner] = {}
        try:
            self._record(snapshot, numbers, symbolic=True)
        except TraceRefusal:
            raise
        except Exception:  # not all code can compute with symbols; a true fault will come again
            symbolic = False
        else:
            symbolic = True
        if not symbolic:
            self._record(snapshot, numbers, symbolic=False)
        self.on_gpu = self._program.device.type == "cuda"

    def vouches_for(self, form: Form, numbers: Sizes) -> bool:
        try:
            return form == self.form and self._guards(*numbers) and self._agrees(*numbers)
        except ArithmeticError:  # at sizes that the model refuses
            return False

    def run(self, tensors: Sequence[Tensor], numbers: Sizes) -> Any:
        inputs = [tensors[i] for i in self._used]
        outputs = self._program.run(self._runner(), inputs, numbers)
        if self._structure is None:
            return outputs[0]
        leaves = [leaf if index is None else outputs[index] for index, leaf in self._leaves]
        return tree_unflatten(leaves, self._structure)

    def explain(self, tensors: Sequence[Tensor], numbers: Sizes) -> str:
        return _C.explain_network(self._runner(), [tensors[i] for i in self._used], numbers)

    def as_network(self) -> tuple["_C.Network", Callable[..., Any]]:
        """A new network, which must not outlast the trace, and the measure of its symbols."""
        program = self._program
        return program.finish(program.settings(), self._constants), program.measure

    def _runner(self) -> "_C.Runner":
        settings = self._program.settings()
        if settings not in self._runners:
            self._runners.setdefault(settings, self._program.build(settings, self._constants))
        return self._runners[settings]

    def _record(self, snapshot: Snapshot, numbers: Sizes, symbolic: bool) -> None:
        environment = ShapeEnv(allow_scalar_outputs=False, allow_dynamic_output_shape_ops=False)
        fake_mode = FakeTensorMode(shape_env=environment, allow_fallback_kernels=False)
        sizes = [
            _symbol(environment, f"t{i}", number) if symbolic and number > 1 else number
            for i, number in enumerate(numbers)
        ]
        symbols = [f"t{i}" if isinstance(n, int) else n.node.expr for i, n in enumerate(sizes)]
        recorder = Recorder(snapshot, fake_mode)
        with _tracing(), snapshot.replayed(recorder.modules):
            with fake_mode:
                fakes = _fakes(self.form, sizes)
            inputs = [recorder.add_input(fake, f"input_{i}") for i, fake in enumerate(fakes)]
            with recorder:
                returned = _call(snapshot, self.form, fakes)
            outputs = self._note_outputs(recorder, *returned)
        _check_state(snapshot)

        translation = _translate(recorder.graph, outputs)
        sources = list(enumerate(translation.sources))
        self._constants = {i: recorder.constants[n] for i, n in sources if n not in inputs}
        self._used = [inputs.index(node) for _, node in sources if node in inputs]
        self._program = Program(translation, symbols)
        self._agrees = recorder.arithmetic.as_test(symbols)
        self._guards = _guards(environment, sizes)  # last, since translating may add to them

    def _note_outputs(self, recorder: Recorder, leaves: list[Any], structure: Any) -> list[fx.Node]:
        outputs: dict[fx.Node, int] = {}
        self._leaves: list[tuple[int | None, Any]] = []
        for leaf in leaves:
            if isinstance(leaf, Tensor):
                self._leaves.append(
                    (outputs.setdefault(recorder.node_of(leaf), len(outputs)), None)
                )
            else:
                self._leaves.append((None, leaf))
        if not outputs:
            raise ValueError("the model returns no tensor")
        self._structure = None if structure.is_leaf() else structure
        return list(outputs)


def _check(form: Form) -> None:
    if not form.tensors:
        raise TypeError("a traced network needs at least one tensor among its arguments")
    for i, (dtype, device, _) in enumerate(form.tensors):
        if dtype not in DTYPES:
            raise NotImplementedError(
                f"input {i} is {dtype}; polytap takes float32, float16 and bfloat16"
            )
        if obstacle := device_obstacle(device):
            raise NotImplementedError(obstacle)


def _symbol(environment: ShapeEnv, name: str, number: int) -> Any:
    source = LocalSource(name)
    symbol = environment.create_symbol(number, source, DimDynamic.DYNAMIC)
    return environment.create_symintnode(symbol, hint=number, source=source)


def _fakes(form: Form, sizes: list[Any]) -> list[Tensor]:
    """They are dense: the network takes any strides, and only their order bears on the outputs'."""
    rest = iter(sizes)
    return [
        dense([next(rest) for _ in order], order, dtype, device)
        for dtype, device, order in form.tensors
    ]


@contextlib.contextmanager
def _tracing() -> Iterator[None]:
    """In deterministic mode F.pad and F.interpolate would index, for their gradients' sake."""
    mode = torch.get_deterministic_debug_mode()
    with marking_composites(), enable_python_dispatcher():
        try:
            if mode:
                torch.set_deterministic_debug_mode(0)
            yield
        finally:
            if mode:
                torch.set_deterministic_debug_mode(mode)


def _call(snapshot: Snapshot, form: Form, fakes: list[Tensor]) -> tuple[list[Any], Any]:
    """The leaves of what the model returns, and their structure."""
    inputs = [torch._to_functional_tensor(fake) for fake in fakes]
    arguments, keywords = inputs, {}
    if form.others:
        structure, rest = form.others
        given = iter(inputs)
        leaves = [leaf[1] if leaf else next(given) for leaf in rest]
        arguments, keywords = tree_unflatten(leaves, structure)
    torch._enable_functionalization(reapply_views=True)  # which turns each write into a new value
    try:
        leaves, structure = tree_flatten(snapshot.model(*arguments, **keywords))
    finally:
        torch._disable_functionalization()
    for i, (input, fake) in enumerate(zip(inputs, fakes, strict=True)):
        if _as_output(input) is not fake:
            raise TraceRefusal(f"a write to input {i}", "", "a network never changes its inputs")
    return [*map(_as_output, leaves)], structure


def _as_output(leaf: Any) -> Any:
    if isinstance(leaf, Tensor) and torch._is_functional_tensor(leaf):
        torch._functionalize_sync(leaf)
        return torch._from_functional_tensor(leaf)
    if isinstance(leaf, torch.SymInt | torch.SymFloat | torch.SymBool):
        return type(hint(leaf))(leaf)  # which the trace then holds only for
    if not isinstance(leaf, Tensor | int | float | str | None):
        raise TraceRefusal(f"a {type(leaf).__name__}", "", "it cannot see the tensors in one")
    return leaf


def _check_state(snapshot: Snapshot) -> None:
    for name, attribute in snapshot.attributes():
        if isinstance(attribute, Tensor) and is_fake(attribute):
            module, _, name = name.rpartition(".")
            raise TraceRefusal(f'the assignment to "{name}"', module, "a network keeps no state")


def _translate(graph: fx.Graph, outputs: list[fx.Node]) -> Translation:
    needed = set(outputs)
    for node in reversed(graph.nodes):
        if node in needed:
            needed.update(tensors_read_by(node))
    nodes = [node for node in graph.nodes if node in needed and node.op != "placeholder"]
    try:
        return translate(nodes, outputs, lambda _: False, Guards.ANY)
    except Untranslatable as refusal:
        node = refusal.node
        raise TraceRefusal(operation_name(node), module_name(node), str(refusal)) from None


def _guards(environment: ShapeEnv, sizes: list[Any]) -> Callable[..., bool]:
    names = [f"t{i}" for i in range(len(sizes))]
    conditions = environment.produce_guards_expression(sizes, ignore_static=False) or "True"
    for name in names:
        conditions = conditions.replace(f"L['{name}']", name)
    return evaluate(f"lambda {', '.join(names)}: {conditions}")
