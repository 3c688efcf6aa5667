"""The ways to run a model. Each takes a copy of the model and its input, and gives a callable."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

import polytap
from scheduler import Refused
from subject import Runner


def _trace(model: Module, x: Tensor) -> Runner:
    try:
        return polytap.trace(model, x)
    except NotImplementedError as error:  # such as for attention
        raise Refused(error) from None


def _accelerate(model: Module, x: Tensor) -> Runner:
    """Puts every layer on polytap. The example is given only to compile them side by side."""
    return polytap.accelerate(polytap.accelerate(model, x))


def _do_nothing(graph: Callable[..., Any], _: Any) -> Callable[..., Any]:
    """A back end that returns its first result for ever, which leaves only torch.compile's time."""
    results: list[Any] = []

    def run(*inputs: Any) -> Any:
        if not results:
            results.append(graph(*inputs))
        return results[0]

    return run


# In the order of a run, so a deadline cuts off the last.
WAYS: dict[str, Callable[[Module, Tensor], Runner]] = {
    "trace": _trace,
    "backend": lambda model, x: torch.compile(model, backend="polytap"),
    "nothing": lambda model, x: torch.compile(model, backend=_do_nothing),
    "eager": lambda model, x: model,
    "inductor": lambda model, x: torch.compile(model),
    "accelerate": _accelerate,
}
ABSENT = () if hasattr(polytap, "trace") else ("trace",)  # as in release 0.1
