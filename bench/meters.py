"""What is measured of a model's call: wall time, memory, and the GPU's time by kernel."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from machine import synchronize
from records import Record

Call = Callable[[], Any]

_LEAST_SECONDS = 0.15  # of timed calls, so that a short call is repeated more often
_PROFILED_CALLS = 3
_LISTED_KERNELS = 12


class Launch(NamedTuple):
    kernel: str
    start: float  # in microseconds
    end: float


def milliseconds(call: Call, device: torch.device) -> float:
    """From an idle device to an idle device."""
    synchronize(device)
    start = time.perf_counter()
    call()
    synchronize(device)
    return 1e3 * (time.perf_counter() - start)


def median_milliseconds(call: Call, device: torch.device, repeats: int) -> float:
    milliseconds(call, device)
    times = [milliseconds(call, device) for _ in range(repeats)]
    while sum(times) < 1e3 * _LEAST_SECONDS and len(times) < 1000:
        times.append(milliseconds(call, device))
    return statistics.median(times)


def settle(device: torch.device) -> bool:
    """Waits for the kernels of paused processes to end, and returns whether they have.

    A GPU gives each busy process slices of a millisecond or two, so a tiny kernel shows them.
    """
    if device.type != "cuda":
        return True
    cell, limit = torch.empty(1, device=device), time.monotonic() + 3
    while time.monotonic() < limit:
        if sorted(milliseconds(cell.zero_, device) for _ in range(20))[-2] < 0.5:
            return True
    return False


def held_megabytes(device: torch.device) -> float:
    return torch.cuda.memory_allocated(device) / 1e6 if device.type == "cuda" else 0


def peak_megabytes(call: Call, device: torch.device) -> float | None:
    """Beyond what was held before the call."""
    if device.type != "cuda":
        return None
    torch.cuda.reset_peak_memory_stats(device)
    before = held_megabytes(device)
    call()
    return torch.cuda.max_memory_allocated(device) / 1e6 - before


def captured(call: Call) -> tuple[torch.cuda.CUDAGraph, Tensor]:
    """The call as a CUDA graph, and the tensor that a replay writes."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        # A capture that fails can spoil the process, so a call that waits for the GPU raises here.
        torch.cuda.set_sync_debug_mode("error")
        try:
            call()
        finally:
            torch.cuda.set_sync_debug_mode("default")
            torch.cuda.synchronize()
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            output = call()
    return graph, output


def profile(call: Call, device: torch.device) -> Any:
    """Once it has run, the profiler slows every launch in the process. So time everything first."""
    synchronize(device)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for _ in range(_PROFILED_CALLS):
            call()
            synchronize(device)
    return profiler


def time_by_kernel(profiler: Any) -> Record:
    launches = [
        Launch(event.name, event.time_range.start, event.time_range.end)
        for event in profiler.events()
        if event.device_type.name == "CUDA" and not event.is_user_annotation
    ]
    return summarise(launches, _PROFILED_CALLS) if launches else {}


def summarise(launches: Iterable[Launch], calls: int) -> Record:
    """Per call. Kernels can overlap, so their times may add up to more than the busy time."""
    totals: dict[str, float] = {}
    counts: Counter[str] = Counter()
    busy, busy_until = 0.0, -float("inf")
    for kernel, start, end in sorted(launches, key=lambda launch: launch.start):
        name = _short(kernel)
        totals[name] = totals.get(name, 0) + end - start
        counts[name] += 1
        busy += max(end - max(start, busy_until), 0)
        busy_until = max(busy_until, end)
    longest = sorted(totals, key=totals.__getitem__, reverse=True)[:_LISTED_KERNELS]
    return {
        "busy_ms": busy / 1e3 / calls,
        "launches": round(counts.total() / calls),
        "kernels": {
            name: {"ms": totals[name] / 1e3 / calls, "launches": round(counts[name] / calls)}
            for name in longest
        },
    }


def _short(kernel: str) -> str:
    """Without C++'s namespaces, template arguments and parameters."""
    name = kernel.removeprefix("void ").replace("(anonymous namespace)", "")
    return name.partition("<")[0].partition("(")[0].rpartition("::")[2].strip()[:60]
