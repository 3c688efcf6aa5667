"""The device: its arithmetic modes, its clock, and the rates that set the floor."""

import functools
import math
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from polytap import _C
from polytap._jobs import device_code

MODES = {
    "tf32": torch.float32,
    "fp32": torch.float32,
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
}
LAUNCH_SECONDS = 4e-6
_TURNS = 5


class Timing(NamedTuple):
    seconds: float
    host_seconds: float | None  # until the call returns; a CPU has no such separate time


@dataclass(frozen=True)
class Machine:
    device: torch.device
    name: str
    software: str
    fill_rate: float  # bytes a second
    matmul_rates: dict[str, float]  # operations a second, by mode

    def floor_seconds(self, mode: str, operations: float, bytes: float) -> float:
        return max(bytes / self.fill_rate, operations / self.matmul_rates[mode], LAUNCH_SECONDS)


def name_and_software(device: torch.device) -> tuple[str, str]:
    software = f"polytap {_C.version()}, PyTorch {torch.__version__}"
    name, threads = _C.device_name(device_code(device)), torch.get_num_threads()
    if device.type == "cuda":
        return name, f"{software}, cuDNN {torch.backends.cudnn.version()}"
    return f"{name}, {threads} thread{'s' * (threads > 1)}", software


def probe(requested: str | None) -> Machine:
    device = torch.device(requested or ("cuda" if torch.cuda.is_available() else "cpu"))
    name, software = name_and_software(device)
    if device.type == "cuda":
        device = torch.device("cuda", device.index or 0)
        tf32, half = _matmul_rate(device, "tf32", 8192), _matmul_rate(device, "bf16", 8192)
        matmul_rates = {"tf32": tf32, "fp32": tf32 / 2, "bf16": half, "fp16": half}
    else:
        matmul_rates = dict.fromkeys(MODES, _matmul_rate(device, "fp32", 2048))

    buffer = torch.empty(2**29 if device.type == "cuda" else 2**26, device=device)
    fill_rate = buffer.nbytes / clock(lambda: buffer.fill_(1.0), device, 9).seconds
    return Machine(device, name, software, fill_rate, matmul_rates)


def _matmul_rate(device: torch.device, mode: str, size: int) -> float:
    select(device, mode)
    a, b, product = torch.empty(3, size, size, dtype=MODES[mode], device=device).uniform_(-1, 1)
    return 2 * size**3 / clock(lambda: torch.mm(a, b, out=product), device, 9).seconds


def select(device: torch.device, mode: str) -> None:
    """Makes the device current, and sets the switches that PyTorch and polytap both follow."""
    if device.type != "cuda":
        return
    torch.cuda.set_device(device)
    # These set fp32_precision too. Setting that alone makes code that reads these raise.
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = mode == "tf32"


def channels_last(tensor: Tensor) -> Tensor:
    """Of a tensor with four or five axes."""
    format = torch.channels_last if tensor.dim() == 4 else torch.channels_last_3d
    return tensor.to(memory_format=format)


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def clock(call: Callable[[], object], device: torch.device, repeats: int) -> Timing:
    """The median time of a call, after one to warm up."""
    call()
    if device.type != "cuda":
        return Timing(statistics.median(_host_seconds(call) for _ in range(repeats)), None)

    # Flushing L2 also keeps the GPU busy while the host makes the call, so events see only kernels.
    flush = _larger_than_l2(device)
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(repeats)]
    host_seconds = []
    for start, end in events:
        flush.zero_()
        start.record()
        host_seconds.append(_host_seconds(call))
        end.record()
    synchronize(device)
    milliseconds = statistics.median(start.elapsed_time(end) for start, end in events)
    return Timing(milliseconds / 1e3, statistics.median(host_seconds))


def clock_in_turn(
    calls: Mapping[str, Callable[[], object]], device: torch.device, repeats: int
) -> dict[str, Timing]:
    """For calls that will be compared. A shared CPU's speed changes from moment to moment, so there
    they take turns, and each turn warms the caches again."""
    if device.type == "cuda":
        return {who: clock(call, device, repeats) for who, call in calls.items()}
    seconds: dict[str, list[float]] = {who: [] for who in calls}
    for _ in range(_TURNS):
        for who, call in calls.items():
            call()
            seconds[who] += (_host_seconds(call) for _ in range(math.ceil(repeats / _TURNS)))
    return {who: Timing(statistics.median(all_), None) for who, all_ in seconds.items()}


def _host_seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    del result  # freed off the clock
    return seconds


@functools.cache
def _larger_than_l2(device: torch.device) -> Tensor:
    return torch.empty(2**27, device=device)
