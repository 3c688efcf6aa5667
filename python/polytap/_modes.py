"""What PyTorch's modes make of a call: who records it, and who may change its meaning."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch._C import (
    _are_functorch_transforms_active,
    _is_tracing,
    _len_torch_dispatch_stack,
    _len_torch_function_stack,
)
from torch.autograd import forward_ad
from torch.compiler import is_compiling, is_dynamo_compiling
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext

Function = TypeVar("Function", bound=Callable[..., Any])


def constant(function: Function) -> Function:
    """Dynamo calls the function while it traces, and keeps the result. This is what
    torch.compiler.assume_constant_result does, without the second it takes to import Dynamo."""
    function.__dict__["_dynamo_marked_constant"] = True
    return function


@constant
def is_exporting() -> bool:
    """Ask only where is_compiling(). Before PyTorch 2.7, only Dynamo's tracer knows."""
    if hasattr(torch.compiler, "is_exporting"):
        return torch.compiler.is_exporting()
    dynamo = sys.modules.get("torch._dynamo.symbolic_convert")
    tracer = dynamo and getattr(dynamo.tls, "current_tx", None)
    return bool(tracer.export) if tracer else True


def is_recorded() -> bool:
    """Whether the call goes into a graph that will run without polytap."""
    return is_exporting() if is_compiling() else _is_tracing()


def mode_obstacle() -> str:
    """Why a convolution must now be ATen's own operation, or ""."""
    if is_recorded():
        return "the call is being exported"
    if forward_ad._current_level >= 0:
        return "forward-mode autograd is on"
    if _are_functorch_transforms_active():
        return "a torch.func transform is on"
    if not is_dynamo_compiling() and _len_torch_dispatch_stack():
        return "a TorchDispatchMode is on"
    if _len_torch_function_stack():
        for mode in _get_current_function_mode_stack():
            if type(mode) is not DeviceContext:  # which only gives new tensors a default device
                return "a TorchFunctionMode is on"
    return ""
