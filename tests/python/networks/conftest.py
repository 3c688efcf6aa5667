"""Inductor takes seconds a graph, so most tests run what the back end leaves to it as it is."""

import pytest
import torch
import torch._inductor.fx_passes.joint_graph
from functorch.compile import make_boxed_func

from polytap import _compile


@pytest.fixture
def rests(monkeypatch):
    """The graphs that would have gone to Inductor: for each, the names of its operations."""
    seen = []

    def interpret(module, inputs, **options):
        targets = [getattr(node.target, "overloadpacket", None) for node in module.graph.nodes]
        seen.append([target.__name__ for target in targets if target])
        return make_boxed_func(module.forward)

    torch.compiler.reset()
    monkeypatch.setattr(_compile, "compile_fx_inner", interpret)
    # Inductor would first spend seconds on tracing its own patterns, such as attention.
    monkeypatch.setattr(torch._inductor.fx_passes.joint_graph, "lazy_init", lambda *_: None)
    return seen
