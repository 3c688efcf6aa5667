"""On a CPU with AMX, wide 16-bit layers stay with PyTorch. The tests pretend that this has it."""

import pytest
import torch
from torch import nn

import polytap
from polytap import _obstacles, _optional
from polytap._compile.regions import why_inductor_is_better
from support import random

LAYERS = [
    (lambda: nn.Conv1d(48, 16, 3), torch.bfloat16, True),
    (lambda: nn.ConvTranspose1d(48, 32, 4, stride=2), torch.bfloat16, True),
    (lambda: nn.Conv1d(48, 16, 3), torch.float32, False),
    (lambda: nn.Conv1d(48, 16, 3), torch.float16, False),
    (lambda: nn.Conv1d(48, 2, 3), torch.bfloat16, False),
    (lambda: nn.Conv1d(48, 48, 128, groups=48), torch.bfloat16, False),
]


@pytest.fixture(autouse=True)
def _amx(monkeypatch):
    monkeypatch.setattr(_obstacles, "AMX_TYPES", (torch.bfloat16,))


@pytest.fixture
def calls(monkeypatch):
    """Those that an accelerated module gives to polytap."""
    made, run = [], _optional.run
    monkeypatch.setattr(_optional, "run", lambda *given: made.append(given) or run(*given))
    return made


@pytest.mark.parametrize(("make", "dtype", "stays"), LAYERS)
def test_accelerate(calls, make, dtype, stays):
    with torch.no_grad():
        polytap.accelerate(make().to(dtype))(random(1, 48, 130).to(dtype))
    assert len(calls) == (0 if stays else 1)


def test_autocast(calls):
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        assert polytap.accelerate(nn.Conv1d(48, 16, 3))(random(1, 48, 9)).dtype == torch.bfloat16
    assert not calls


@pytest.mark.parametrize(("make", "dtype", "stays"), LAYERS)
def test_the_compile_back_end(make, dtype, stays):
    module = make().to(dtype).requires_grad_(False)
    # Parameters are the graph's inputs, as they are when it reaches the back end.
    record = torch.fx.experimental.proxy_tensor.make_fx(
        lambda state, x: torch.func.functional_call(module, state, x)
    )
    graph = record(module.state_dict(), random(1, 48, 130).to(dtype)).graph
    (node,) = graph.find_nodes(op="call_function", target=torch.ops.aten.convolution.default)
    assert ("AMX" in why_inductor_is_better(node, takes_steps=True)) == stays


def test_dynamo_can_ask():
    module = polytap.accelerate(nn.Conv1d(48, 16, 3).bfloat16())
    x = random(1, 48, 9).bfloat16()
    with torch.no_grad():
        assert torch.equal(torch.compile(module, backend="eager", fullgraph=True)(x), module(x))
