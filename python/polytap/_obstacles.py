"""Why a convolution has to stay with PyTorch. Each function returns the reason, or "" for none."""

from types import BuiltinFunctionType, FunctionType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import _C
from ._jobs import DTYPES, PLAIN, Signature, device_code, prepare
from ._layer import Layer, Math
from ._modes import constant, mode_obstacle
from ._operator import decode, encode

_device_obstacles: dict[torch.device, str] = {}

_AMX_TESTS = {torch.bfloat16: "_is_amx_tile_supported", torch.float16: "_is_amx_fp16_supported"}
# An older PyTorch lacks the second test, and does not use what it tests for.
AMX_TYPES = tuple(dtype for dtype, test in _AMX_TESTS.items() if getattr(torch.cpu, test, bool)())


@constant
def device_obstacle(device: torch.device) -> str:
    obstacle = _device_obstacles.get(device)
    if obstacle is None:
        try:
            _C.device_name(device_code(device))
            obstacle = ""
        except RuntimeError as error:
            obstacle = str(error)
        _device_obstacles[device] = obstacle
    return obstacle


def call_obstacle(input: Tensor, weight: Tensor, bias: Tensor | None) -> str:
    """The launch itself refuses what takes longer to see, such as a sparse or batched tensor."""
    if type(input) not in PLAIN:
        return f"the input is a {type(input).__name__}"
    if type(weight) not in PLAIN:
        return f"the weight is a {type(weight).__name__}"
    if bias is not None and type(bias) not in PLAIN:
        return f"the bias is a {type(bias).__name__}"
    if obstacle := mode_obstacle():
        return obstacle
    if input.dtype not in DTYPES:
        return f"polytap does not take {input.dtype}"
    return amx_obstacle(input, weight) or device_obstacle(input.device)


def amx_obstacle(input: Tensor, weight: Tensor) -> str:
    """polytap does not use AMX. PyTorch does, for convolutions that are wide enough to fill its
    tiles, and AMX multiplies several times as fast as vectors do."""
    if not AMX_TYPES or not input.is_cpu or weight.dim() < 3:
        return ""
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else input.dtype
    channels, others = weight.shape[:2]
    wide = channels >= 16 and others > 1 and weight.numel() >= 128 * channels
    return "PyTorch runs wide 16-bit layers on AMX" if wide and dtype in AMX_TYPES else ""


def limit_obstacle(layer: Layer) -> str:
    """A compiled graph cannot try the call and then go back, so Dynamo asks this first."""
    return _limit_obstacle(*encode(layer)[0])


@constant
def _limit_obstacle(*structure: int) -> str:
    layer = decode(structure, ())
    axes = layer.rank + 2
    empty = Signature((0,) * axes, (1,) * axes, torch.float32, torch.device("cpu"))
    try:
        prepare(layer, Math.FP32, 1, empty, empty, None)
    except RuntimeError as error:  # the layer is checked first, and then the tensors are refused
        return str(error) if isinstance(error, NotImplementedError) else ""
    return ""


def patch_obstacle(module: Any) -> str:
    """Whether someone has replaced the code in torch.nn that polytap would stand in for."""
    kind = type(module)._polytap_kind
    if not _is_from(getattr(kind.module, kind.method), "torch.nn.modules.conv"):
        return f"torch.nn.{kind.module.__name__}.{kind.method} has been replaced"
    if not _is_built_in(getattr(F, kind.function)):
        return f"F.{kind.function} has been replaced"
    if module.padding_mode != "zeros" and not _is_from(F.pad, "torch.nn.functional"):
        return "F.pad has been replaced"
    return ""


@constant
def _is_from(function: Any, module: str) -> bool:
    """A wrapper can copy a function's names, but not its globals."""
    return type(function) is FunctionType and function.__globals__.get("__name__") == module


@constant
def _is_built_in(function: Any) -> bool:
    return type(function) is BuiltinFunctionType
