from collections.abc import Callable
from typing import Any, NewType, TypeAlias

from torch import Tensor

from ._hooks import Hooks, Tensors
from ._layer import Layer, Sizes

Handle = NewType("Handle", object)
Packed = NewType("Packed", object)

_Device: TypeAlias = tuple[int, int]  # kind, index
_Layout: TypeAlias = tuple[Sizes, Sizes]  # sizes, strides
_Tensor: TypeAlias = tuple[Sizes, Sizes, int, int]  # sizes, strides, type, address

# Lists of tensors or of their addresses are [input, weight, bias, *operands].
def prepare(
    layer: Layer, math: int, device: _Device, threads: int, tensors: list[_Tensor | None], /
) -> tuple[Handle, _Layout, int]: ...  # the job, its output, its workspace's size
def run(
    job: Handle,
    addresses: list[int],
    output: int,
    workspace: int,
    packed: Packed | None,
    stream: int,
    /,
) -> None: ...
def new_packed() -> Packed: ...
def pack(packed: Packed, job: Handle, weight: int, stream: int, /) -> None: ...
def launcher(hooks: Hooks, /) -> Callable[[Layer, Tensors], Tensor]: ...
def explain(job: Handle, /) -> str: ...
def cost(job: Handle, /) -> tuple[float, float]: ...  # operations, bytes
def parse(line: str, /) -> tuple[str, tuple[Any, ...], list[_Layout | None]] | None: ...
def device_name(device: _Device, /) -> str: ...
def version() -> str: ...
