"""One row of the benchmark: a workload in one mode, checked and then timed."""

import contextlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch

import calls
from check import check
from machine import MODES, Machine, Timing, clock_in_turn, select, synchronize
from polytap import _C
from polytap._jobs import Job, prepare
from polytap._layer import Math
from records import ours_beside
from workloads import Workload

PEERS = ("pytorch", "channels-last", "compile")


class Row(NamedTuple):
    workload: Workload
    mode: str


@dataclass
class Result:
    name: str
    mode: str
    failure: str | None = None
    error: float | None = None
    workspace_bytes: int = 0
    floor_seconds: float = 0.0
    explanation: str = ""
    timings: dict[str, Timing] = field(default_factory=dict)  # polytap's, and each peer's
    peer_failures: dict[str, str] = field(default_factory=dict)


def prepare_all(machine: Machine, rows: list[Row], peers: list[str]) -> None:
    """Compiles the rows' kernels side by side."""
    if "channels-last" in peers:
        images = [row for row in rows if row.workload.layer.rank >= 2]
        rows = rows + [Row(row.workload.channels_last(), row.mode) for row in images]

    def prepare_quietly(row: Row) -> None:
        with contextlib.suppress(RuntimeError, MemoryError):  # the row will report it
            _job(machine, row)

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        list(threads.map(prepare_quietly, rows))


def measure(machine: Machine, row: Row, peers: list[str], repeats: int) -> Result:
    """Raises only if the device can no longer be used."""
    result = Result(row.workload.name, row.mode)
    try:
        _fill_in(result, machine, row, peers, repeats)
    except Exception as error:
        result.failure = describe(error)
    synchronize(machine.device)
    return result


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".strip()


def _job(machine: Machine, row: Row) -> Job:
    signatures = row.workload.signatures(MODES[row.mode], machine.device)
    math = Math.TF32 if row.mode == "tf32" else Math.FP32
    threads = torch.get_num_threads() if machine.device.type == "cpu" else 0
    return prepare(row.workload.layer, math, threads, *signatures)


def _fill_in(result: Result, machine: Machine, row: Row, peers: list[str], repeats: int) -> None:
    layer, device = row.workload.layer, machine.device
    select(device, row.mode)
    job = _job(machine, row)
    result.workspace_bytes = job.workspace_bytes
    result.floor_seconds = machine.floor_seconds(row.mode, *_C.cost(job.handle))
    result.explanation = _C.explain(job.handle)

    workloads = {"polytap": row.workload}
    if "channels-last" in peers and layer.rank >= 2:
        workloads[ours_beside("channels-last")] = row.workload.channels_last()
    inputs = {who: each.random_tensors(MODES[row.mode], device) for who, each in workloads.items()}
    call = calls.ours(layer)
    torch.backends.cudnn.benchmark = True
    timed: dict[str, Callable[[], object]] = {}
    for name, tensors in inputs.items():
        error, bound = check(layer, row.mode, call, tensors)
        if not error <= bound:
            result.failure = f"{name} is wrong: the error is {error:.2e}, and the bound {bound:.2e}"
            return
        result.error = max(error, result.error or 0)
        timed[name] = partial(call, *tensors)

    for peer in peers:
        if ours_beside(peer) not in inputs:
            continue
        try:
            timed[peer] = _warmed_peer(peer, row, inputs[ours_beside(peer)])
        except Exception as failure:
            result.peer_failures[peer] = describe(failure)
    result.timings = clock_in_turn(timed, device, repeats)


def _warmed_peer(peer: str, row: Row, tensors: list[Any]) -> Callable[[], object]:
    call = calls.pytorch(row.workload.layer)
    if peer == "compile":
        torch.compiler.reset()
        call = torch.compile(call, dynamic=False)
    call(*tensors)
    return partial(call, *tensors)
