"""torch.nn's convolution modules as accelerate() leaves them: on polytap's kernels where those
can run, and else on PyTorch's. Pickles name these classes, so they must stay where they are."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from . import _C, nn
from ._jobs import DTYPES, PLAIN, device_code
from ._run import run

_device_obstacles: dict[torch.device, str] = {}
_is_exporting = getattr(torch.compiler, "is_exporting", lambda: False)


def device_obstacle(device: torch.device) -> str:
    """Why polytap cannot run on the device, or "" if it can."""
    if device not in _device_obstacles:
        try:
            _C.device_name(device_code(device))
            _device_obstacles[device] = ""
        except RuntimeError as error:
            _device_obstacles[device] = str(error)
    return _device_obstacles[device]


# What torch.compiler.assume_constant_result does, without the second it takes to import Dynamo.
device_obstacle.__dict__["_dynamo_marked_constant"] = True


def obstacle(tensor: Tensor) -> str:
    """Why polytap cannot take the tensor, or "" if it can."""
    if type(tensor) not in PLAIN:
        return f"a tensor is a {type(tensor).__name__}"
    if tensor.dtype not in DTYPES:
        return f"polytap does not take {tensor.dtype}"
    if tensor.layout != torch.strided or tensor.is_nested:
        return "a tensor is not strided"
    return device_obstacle(tensor.device)


def _needs_pytorch() -> bool:
    """Whether the call is being recorded or transformed by something that knows only ATen."""
    if torch.compiler.is_compiling():
        return _is_exporting() or torch._C._are_functorch_transforms_active()
    return (
        torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    )


class Optional:
    """Tries polytap first. NotImplementedError means a layer past one of its limits."""

    def _try(self, input: Tensor, weight: Tensor, bias: Any, size: Any = None) -> Tensor | None:
        if obstacle(input) or type(weight) not in PLAIN or _needs_pytorch():
            return None
        try:
            return run(nn._layer_of(self, input, weight, size), input, weight, bias)
        except NotImplementedError:
            return None


class _Conv(Optional):
    def _conv_forward(self: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        output = self._try(input, weight, bias)
        return super()._conv_forward(input, weight, bias) if output is None else output  # type: ignore[misc]


class _ConvTranspose(Optional):
    def forward(self: Any, input: Tensor, output_size: list[int] | None = None) -> Any:
        output = self._try(input, self.weight, self.bias, output_size)
        return super().forward(input, output_size) if output is None else output  # type: ignore[misc]


class Conv1d(_Conv, torch.nn.Conv1d):
    pass


class Conv2d(_Conv, torch.nn.Conv2d):
    pass


class Conv3d(_Conv, torch.nn.Conv3d):
    pass


class ConvTranspose1d(_ConvTranspose, torch.nn.ConvTranspose1d):
    pass


class ConvTranspose2d(_ConvTranspose, torch.nn.ConvTranspose2d):
    pass


class ConvTranspose3d(_ConvTranspose, torch.nn.ConvTranspose3d):
    pass


OURS: dict[type, type] = {getattr(torch.nn, name): globals()[name] for name in nn.__all__}
THEIRS = {ours: theirs for theirs, ours in OURS.items()}
