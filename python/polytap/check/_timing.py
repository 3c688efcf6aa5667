"""The time of a whole call, and the reference on polytap to compare it with."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.overrides import TorchFunctionMode

import polytap

_REPEATS = 11
_PRODUCTS = {torch.matmul, torch.mm, torch.bmm, Tensor.matmul, Tensor.mm, Tensor.bmm}


class OnPolytap(Module):
    """A model with its convolutions on polytap or, if it has none, its matrix products."""

    def __init__(self, model: Module) -> None:
        super().__init__()
        classes = list(map(type, model.modules()))
        self.model = polytap.accelerate(model)
        self.has_convolutions = classes != list(map(type, model.modules()))
        self.products = _Products()

    def forward(self, *arguments: Any) -> Any:
        if self.has_convolutions:
            return self.model(*arguments)
        with self.products:
            return self.model(*arguments)

    @property
    def used_polytap(self) -> bool:
        return self.has_convolutions or self.products.seen


class _Products(TorchFunctionMode):
    seen = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _PRODUCTS and len(args) == 2 and not kwargs:
            self.seen = True
            return polytap.matmul(*args)
        return func(*args, **(kwargs or {}))


def milliseconds(model: Module, draw: Callable[[], list[Any]], device: torch.device) -> float:
    """The median, after a call to warm up. Each call has new arguments, drawn off the clock."""
    model(*draw())
    if device.type != "cuda":
        return statistics.median(_on_host(model, draw()) for _ in range(_REPEATS))
    larger_than_l2 = torch.empty(2**27, device=device)
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(_REPEATS)]
    for start, end in events:
        arguments = draw()
        larger_than_l2.zero_()
        start.record()
        model(*arguments)
        end.record()
    torch.cuda.synchronize(device)
    return float(statistics.median(start.elapsed_time(end) for start, end in events))


def _on_host(model: Module, arguments: list[Any]) -> float:
    start = time.perf_counter()
    model(*arguments)
    return (time.perf_counter() - start) * 1e3
