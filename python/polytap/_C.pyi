from collections.abc import Callable
from typing import Any, NewType, TypeAlias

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

# Bytes that tell apart whatever a job depends on in the tensors, and their addresses. None unless
# each is None, or is of one of the types and has memory that holds its values.
def fingerprint(
    dlpack_exchange: object,
    types: tuple[type, ...],
    is_negated: Callable[[Any], bool],
    tensors: tuple[Any, ...],
    /,
) -> tuple[bytes, list[int]] | None: ...
def explain(job: Handle, /) -> str: ...
def cost(job: Handle, /) -> tuple[float, float]: ...  # operations, bytes
def parse(line: str, /) -> tuple[str, tuple[Any, ...], list[_Layout | None]] | None: ...
def device_name(device: _Device, /) -> str: ...
def version() -> str: ...
