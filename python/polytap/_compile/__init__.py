"""torch.compile's back end "polytap": each region becomes a network, and Inductor gets the rest.

It steps in between Inductor's two halves. The first has traced Dynamo's graph into ATen's
operations, without mutation, and split off the backward pass. The second generates code.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._inductor import list_mode_options
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._inductor.decomposition import select_decomp_table
from torch.autograd import forward_ad
from torch.fx import GraphModule

from .._network.landmarks import marking_composites, with_landmarks
from .._run import any_requires_grad
from .accounts import Account, watchers
from .direct import needs_no_compiler, needs_no_wrapper, without_compiler
from .gradients import partitioner_settings, with_input_gradients
from .rewrite import rewrite
from .whole import compile_whole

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
    settings = {**_SETTINGS, **list_mode_options(mode or "default"), **(options or {})}
    settings = {name.replace("-", "_"): value for name, value in settings.items()}
    training = torch.is_grad_enabled() and any_requires_grad(*inputs, *module.parameters())
    decompositions = (with_input_gradients if training else with_landmarks)(select_decomp_table())
    compiler = _Compiler(inputs)
    account = compiler.account
    with contextlib.ExitStack() as stack:
        # A hit in this cache, which came with PyTorch 2.5, would skip the making of the networks.
        if hasattr(torch._functorch.config, "enable_autograd_cache"):
            stack.enter_context(torch._functorch.config.patch(enable_autograd_cache=False))
        compiled: Any = compile_whole(module, inputs, account) if training else None
        if training:
            stack.enter_context(torch._functorch.config.patch(partitioner_settings(module)))
        else:
            stack.enter_context(marking_composites())
        compiled = compiled or compile_fx(
            module, inputs, compiler.compile, settings, decompositions
        )
    compiled = compiler.finish() or compiled

    def run(*arguments: Any) -> Any:
        if forward_ad._current_level >= 0:  # compiled code would drop the arguments' tangents
            return module(*arguments)
        if watchers:
            watchers[-1].append(account)
        return compiled(*arguments)

    return run


class _Compiler:
    """For the graphs that come of one of Dynamo's: for inference, or of the two passes."""

    def __init__(self, inputs: Sequence[Any]) -> None:
        self.account = Account()
        self._inputs = inputs
        self._direct: Callable[..., Any] | None = None

    def compile(self, module: GraphModule, inputs: Sequence[Any], **options: Any) -> Any:
        inference, backward = (bool(options.get(name)) for name in ("is_inference", "is_backward"))
        parameters = options.get("static_input_idxs") or ()
        account = Account() if backward else self.account
        calls = rewrite(module, parameters, inference, backward, account)
        if inference and calls and needs_no_compiler(module):
            forward = without_compiler(module, calls)
            if needs_no_wrapper(module, self._inputs):
                self._direct = forward
            return make_boxed_func(forward)
        compiled: Any = compile_fx_inner(module, inputs, **options)
        compiled._polytap_calls = calls  # its code names them, and holds no reference
        return compiled

    def finish(self) -> Callable[..., Any] | None:
        """What can stand in for AOTAutograd's result. A backward pass may be compiled much later,
        and must not keep the example inputs alive until then."""
        self._inputs = ()
        return self._direct
