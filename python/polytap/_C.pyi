from collections.abc import Callable, Sequence
from typing import Any, NewType, TypeAlias

from torch import Tensor, dtype

from ._hooks import Hooks, Tensors
from ._layer import Layer, Sizes

Handle = NewType("Handle", object)
Packed = NewType("Packed", object)
Network = NewType("Network", object)
Runner = NewType("Runner", object)
Stream = NewType("Stream", object)
StreamJob = NewType("StreamJob", object)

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

# Networks. A value is an int, and a node is _network/nodes.py's Node with numbers for its sizes.
def new_network(device: _Device, threads: int, /) -> Network: ...
def add_tensor(network: Network, role: int, name: str, tensor: _Tensor, /) -> int: ...
def add_node(network: Network, node: tuple[Any, ...], /) -> tuple[int, Sizes]: ...  # and its sizes
def finish_network(network: Network, outputs: Sizes, /) -> None: ...
def new_runner(
    network: Network,
    output_types: tuple[dtype, ...],
    byte_type: dtype,
    measure: Callable[..., tuple[Sizes, tuple[_Tensor | None, ...]]],  # symbols and outputs
    reader: tuple[object, tuple[type, ...], Callable[[Tensor], bool]],  # fingerprint.h's
    read_slowly: Callable[[Any], tuple[_Tensor, object]],  # and what owns the memory
    /,
) -> Runner: ...
def run_network(
    runner: Runner,
    inputs: Sequence[Tensor],
    numbers: Sizes,  # measure's arguments
    empty: Callable[[Sizes, Sizes, dtype], Tensor],
    stream: int,
    /,
) -> list[Tensor]: ...
def explain_network(runner: Runner, inputs: Sequence[Any], numbers: Sizes, /) -> str: ...

# Streams. Slots are a tuple, or the address of a list on the device, or 0 for the first ones.
def new_stream(
    network: Network,
    slots: int,
    time_axis: int,
    sizes: Sizes,
    symbols: Callable[[int, int], Sizes],  # for a batch and a length
    /,
) -> tuple[Stream, Sizes]: ...  # and its frame, ratio, delay and first chunk
def prepare_stream(
    stream: Stream, chunk: _Tensor | None, rows: int, /
) -> tuple[StreamJob, Sizes, Sizes, int, int]: ...  # and its output, and its workspace's size
def run_stream(
    job: StreamJob, chunk: int, output: int, workspace: int, slots: Sizes | int, cuda: int, /
) -> None: ...
def reset_stream(stream: Stream, slots: Sizes | int, count: int, cuda: int, /) -> None: ...
def explain_stream(job: StreamJob, /) -> str: ...
