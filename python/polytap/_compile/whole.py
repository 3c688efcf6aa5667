"""A graph that needs gradients, and all of whose operations a network can take in both passes, runs
as two networks without Inductor. The activations' and norms' gradients then fuse like any step."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._prims_common import suggest_memory_format
from torch.fx import GraphModule, Node

from .._layer import Sizes
from .._network.graph import Guards
from .._network.landmarks import replacing_composites
from .._network.translate import value_of
from .accounts import Account
from .calls import ANY_LAYOUT, REAL_STRIDES
from .direct import without_compiler
from .gradients import with_input_gradients
from .partition import is_tangent, partition
from .plain_norms import PLAIN_NORMS
from .regions import is_sum, viewed
from .rewrite import needs_a_kernel, obstacle, rewrite


class _NeedsInductor(Exception):
    pass


def compile_whole(
    module: GraphModule, inputs: Sequence[Any], account: Account
) -> Callable[..., Any] | None:
    """None if the graph is not such a one, which only tracing it can tell."""
    passes = _Passes(len(inputs), account)
    compiler = aot_autograd(
        fw_compiler=passes.forward,
        bw_compiler=passes.backward,
        inference_compiler=_give_up,
        partition_fn=passes.split,
        decompositions=with_input_gradients({}),
    )
    # Inductor may overwrite what the forward pass kept. A network does not, so it can run twice.
    donates = hasattr(torch._functorch.config, "donated_buffer")
    settings = torch._functorch.config.patch({"donated_buffer": False} if donates else {})
    try:
        with settings, replacing_composites(PLAIN_NORMS):
            compiled: Callable[..., Any] = compiler(module, inputs)
    except _NeedsInductor:
        return None

    def run(*arguments: Any) -> Any:
        outputs = compiled(*arguments)
        for output in outputs:
            _convert_gradient_early(output, passes.tangent_formats)
        return outputs

    return run


def _convert_gradient_early(output: Any, formats: set[torch.memory_format]) -> None:
    """AOTAutograd copies a gradient into the layout that it traced, and PyTorch 2.11 then holds
    both for the whole backward pass. A hook's copy replaces the original, which is freed."""
    if isinstance(output, Tensor) and output.grad_fn and not output._is_view():
        format = suggest_memory_format(output)
        if format in formats:
            output.grad_fn.register_prehook(partial(_converted, output.output_nr, format))


def _converted(index: int, format: torch.memory_format, gradients: tuple[Any, ...]) -> Any:
    if gradients[index] is None:
        return None
    converted = gradients[index].contiguous(memory_format=format)
    return *gradients[:index], converted, *gradients[index + 1 :]


def _give_up(*_: Any) -> None:
    raise _NeedsInductor


class _Passes:
    """Their placeholders and results have the names that they had in the joint graph."""

    def __init__(self, given: int, account: Account) -> None:
        self._given, self._account = given, account
        self._parameters: set[str] = set()
        self._results = 0  # of the forward pass, before those that it keeps
        self._kept_strides: dict[str, Sizes] = {}
        self.tangent_formats: set[torch.memory_format] = set()  # in PyTorch 2.4, only contiguous

    def split(self, joint: GraphModule, _: Any, *, num_fwd_outputs: int, **__: Any) -> Any:
        joint.graph.eliminate_dead_code()
        nodes = [node for node in joint.graph.nodes if needs_a_kernel(node)]
        if not any(map(is_sum, nodes)) or any(map(_is_for_inductor, nodes)):
            raise _NeedsInductor
        self._results = num_fwd_outputs
        tangents = (value_of(node) for node in joint.graph.nodes if is_tangent(node))
        self.tangent_formats = set(map(suggest_memory_format, tangents))
        return partition(joint, num_fwd_outputs)

    def forward(self, module: GraphModule, inputs: Sequence[Any]) -> Any:
        traced: Any = torch._guards.TracingContext.get().fw_metadata
        if any(each.mutates_data or each.mutates_metadata for each in traced.input_info):
            raise _NeedsInductor
        # PyTorch 2.4 puts a module's parameters before Dynamo's inputs. Later ones mark them.
        marked = getattr(traced, "static_input_indices", ())
        names = [node.name for node in module.graph.find_nodes(op="placeholder")]
        self._parameters = {names[i] for i in (*range(len(inputs) - self._given), *marked)}
        private = self._free_layouts(module)
        compiled = self._compile(module, False, self._account)

        def run(*arguments: Any) -> Any:
            results = compiled(*arguments)
            if not self._kept_strides:
                self._kept_strides = {name: results[i].stride() for name, i in private.items()}
            return results

        return make_boxed_func(run)

    def backward(self, module: GraphModule, _: Any) -> Any:
        """It is usually compiled after the forward pass has run, and so for the right strides."""
        for node in module.graph.find_nodes(op="placeholder"):
            if node.name in self._kept_strides:
                node.meta[REAL_STRIDES] = self._kept_strides[node.name]
        return make_boxed_func(self._compile(module, True, Account()))

    def _free_layouts(self, forward: GraphModule) -> dict[str, int]:
        """Of the images and signals that only the backward pass sees. Returns their positions."""
        results: Any = forward.graph.find_nodes(op="output")[0].args[0]
        seen = {viewed(each) for each in results[: self._results] if isinstance(each, Node)}
        private = {}
        for i, node in enumerate(results[self._results :], self._results):
            if needs_a_kernel(node) and value_of(node).dim() > 2 and node not in seen:
                node.meta[ANY_LAYOUT] = True
                private[node.name] = i
        return private

    def _compile(self, module: GraphModule, backward: bool, account: Account) -> Any:
        inputs = enumerate(module.graph.find_nodes(op="placeholder"))
        parameters = [i for i, node in inputs if node.name in self._parameters]
        return without_compiler(module, rewrite(module, parameters, True, backward, account))


def _is_for_inductor(node: Node) -> bool:
    is_checkpointed = "recompute" in node.meta
    return is_checkpointed or bool(obstacle(node, True, Guards.NONE))
