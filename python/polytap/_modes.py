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
    if _has_transform():
        return "a torch.func transform is on"
    if not is_dynamo_compiling() and _len_torch_dispatch_stack():
        return "a TorchDispatchMode is on"
    return "a TorchFunctionMode is on" if _has_function_mode() else ""


@constant
def _has_transform() -> bool:
    return _are_functorch_transforms_active()


def _has_function_mode() -> bool:
    """The mode of `with torch.device(...)` does not count: it only places new tensors."""
    if _len_torch_function_stack():
        for mode in _get_current_function_mode_stack():
            if type(mode) is not DeviceContext:
                return True
    return False


if torch.__version__ < "2.5":  # later, Dynamo keeps a stack of modes of its own, and traces this
    constant(_has_function_mode)
