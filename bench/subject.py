"""A model of the zoo in one mode and layout: how to call it, and whether a result is right."""

import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

import zoo
from check import FP32_BOUND, TF32_BOUND, relative_error
from machine import MODES, channels_last, select

Runner = Callable[[Tensor], Tensor]  # a model, as one way runs it

LAYOUTS = ("contiguous", "channels-last")
_LARGE_SAMPLE = 2**20  # elements of input, from which float64 takes seconds
_ALLOWANCE = 1.5  # times eager PyTorch's error


def layouts_of(name: str) -> tuple[str, ...]:
    """PyTorch has no channels-last for one spatial axis."""
    return LAYOUTS if len(zoo.MODELS[name].sizes) > 3 else LAYOUTS[:1]


def tune_cudnn(on: bool) -> None:
    """cuDNN keeps its first plan for a layer, even one that it chose on a busy GPU. It keeps the
    deterministic plans apart, so calls that must not tune use those."""
    torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic = on, not on


class Subject:
    def __init__(self, model: Module, x: Tensor, device: torch.device, mode: str, layout: str):
        """Takes what zoo.draw gives, and sets PyTorch's switches for it."""
        self.device, self.mode, self.training = device, mode, model.training
        tune_cudnn(False)
        model, x = copy.deepcopy(model).to(device), x.to(device)
        zoo.keep_signals_alive(model, x)
        select(device, mode)
        torch.set_grad_enabled(self.training)
        dtype = torch.float32 if self.training else MODES[mode]
        self.model, self.x = model.to(dtype), x.to(dtype)
        if layout == "channels-last":
            self.x = channels_last(self.x)
            # Module.to raises if, as in Wan, a parameter of a 3-D model has four axes.
            for parameter in model.parameters():
                if parameter.dim() == x.dim():
                    parameter.data = channels_last(parameter.data)
        # Samples do not depend on each other, so only the batch's ends are checked.
        self._samples = sorted({0, len(x) - 1}) if x[0].numel() < _LARGE_SAMPLE else [len(x) - 1]

    def autocast(self) -> Any:
        mixed = self.training and MODES[self.mode] != torch.float32
        return torch.autocast(self.device.type, MODES[self.mode] if mixed else None, enabled=mixed)

    def call(self, runner: Runner, model: Module) -> Callable[[], Any]:
        """What is timed: the model's call, or a training step that returns the gradients."""
        if self.training:
            return functools.partial(self._step, runner, list(model.parameters()), slice(None))
        return functools.partial(runner, self.x)

    def error(self, runner: Runner, model: Module) -> float:
        """Against float64: of the output, or of all the gradients as one vector."""
        if self.training:
            gradients = self._step(runner, list(model.parameters()), self._samples)
            return relative_error(_joined(gradients), self._reference)
        return self.error_of(runner(self.x))

    def error_of(self, output: Tensor) -> float:
        error = relative_error(output[self._samples], self._reference)
        return error if output.isfinite().all() else math.nan

    @functools.cached_property
    def bound(self) -> float:
        """Errors add up through a model, so the measure is what PyTorch's own arithmetic gives."""
        of_mode = TF32_BOUND if self.mode == "tf32" else FP32_BOUND
        return max(of_mode, _ALLOWANCE * self.error(self.model, self.model))

    def _step(self, runner: Runner, parameters: list[Any], samples: Any) -> tuple[Tensor, ...]:
        with self.autocast():
            loss = runner(self.x)[samples].float().square().mean()
        return torch.autograd.grad(loss, parameters, materialize_grads=True)

    @functools.cached_property
    def _reference(self) -> Tensor:
        model, x = copy.deepcopy(self.model).double(), self.x[self._samples].double().contiguous()
        for parameter in model.parameters():
            parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)
        # Tuning in float64 is slow, and so are the deterministic plans.
        tuned = torch.backends.cudnn.benchmark
        torch.backends.cudnn.benchmark = torch.backends.cudnn.deterministic = False
        try:
            output: Tensor = model(x)
            if not self.training:
                return output
            loss, parameters = output.square().mean(), list(model.parameters())
            return _joined(torch.autograd.grad(loss, parameters, materialize_grads=True))
        finally:
            tune_cudnn(tuned)


def _joined(tensors: tuple[Tensor, ...]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])
