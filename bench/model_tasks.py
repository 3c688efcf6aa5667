"""What the benchmark of models does in each process: compile, then check and time in a turn."""

import contextlib
import copy
import gc
import math
import os
import re
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch._dynamo import callback, pgo
from torch.nn import Module

import meters
import polytap
import zoo
from machine import synchronize
from model_figures import PEERS
from records import Record
from scheduler import Activity, Link, describe
from subject import Subject, tune_cudnn
from ways import WAYS

T = TypeVar("T")

_OUT_OF_MEMORY = re.compile("out of memory|ALLOC_FAILED")


class Settings(NamedTuple):
    name: str
    small: bool
    sizes: zoo.Sizes
    device: torch.device
    mode: str
    layout: str
    repeats: int
    report: bool


def time_ways(link: Link, ways: list[str], settings: Settings) -> None:
    subject = _set_up(link, settings)
    calls = {}
    for way in ways:
        with link.attempt(way):
            calls[way] = _patiently(partial(_time_way, link, subject, way, settings))
        _drain(link, subject.device)  # after a fault this raises, and a new process takes over
    calls.pop("nothing", None)
    if subject.device.type == "cuda" and calls:
        _profile(link, calls, subject.device)


def _time_way(link: Link, subject: Subject, way: str, settings: Settings) -> meters.Call:
    device, start = subject.device, time.monotonic()
    with link.interruptible():
        model = _copy_for(way, subject)
        held = meters.held_megabytes(device)
        with subject.autocast():
            runner = WAYS[way](model, subject.x)
        call = subject.call(runner, model)
        call()
        call()  # a model that keeps state, as Wan's decoder does, may be compiled again
    _drain(link, device)
    row: Record = {"kept_megabytes": max(meters.held_megabytes(device) - held, 0) or None}
    row["seconds_to_prepare"] = time.monotonic() - start

    with _turn(link, device):
        row["bound"] = subject.bound
        tune_cudnn(True)
        if way == "accelerate":  # now that the device is quiet, it can choose between the two
            with subject.autocast():
                polytap.accelerate(model, subject.x)
        torch.cuda.empty_cache()  # or an unwritten output could hold PyTorch's right values
        row |= _verdict(subject.error(runner, model), subject.bound)
        row["megabytes"] = meters.peak_megabytes(call, device)

        row |= _alone(link, device)
        link.report(way, **row, ms=meters.median_milliseconds(call, device, settings.repeats))
        if way in PEERS and device.type == "cuda" and not subject.training:
            link.report(way, **_time_as_graph(subject, call, settings.repeats))
        if settings.report and way == "accelerate":
            with subject.autocast():
                print(settings.name, polytap.report(model, subject.x), sep="\n", flush=True)
    if settings.report and way == "trace":
        network: Any = runner
        print(settings.name, network.explain(), sep="\n", flush=True)
    return call


def _time_as_graph(subject: Subject, call: meters.Call, repeats: int) -> Record:
    try:
        graph, output = meters.captured(call)
    except RuntimeError as error:
        return {"no_graph": describe(error).partition("\n")[0]}
    output.fill_(math.nan)
    graph.replay()
    if not subject.error_of(output) <= subject.bound:
        return {"no_graph": "its result is wrong"}
    return {"graph_ms": meters.median_milliseconds(graph.replay, subject.device, repeats)}


def _profile(link: Link, calls: dict[str, meters.Call], device: torch.device) -> None:
    link.now(Activity.HOST)
    meters.profile(lambda: None, device)  # the profiler takes seconds to start
    with _turn(link, device):
        tune_cudnn(True)
        profiles = {way: meters.profile(call, device) for way, call in calls.items()}
    link.now(Activity.HOST)
    for way, profile in profiles.items():
        link.report(way, **meters.time_by_kernel(profile))


def time_new_lengths(link: Link, ways: list[str], settings: Settings) -> None:
    """Of a model whose input is [batch, frames, channels], near the length of its own input.

    Every other run of eight lengths is called first, so that the size classes have been met. Each
    length between them is then timed once, and the middle one of those again and again.
    """
    subject = _set_up(link, settings)
    device, (batch, frames, channels) = subject.device, subject.x.shape
    first = max(frames - 20, 2)
    inputs = [subject.x.new_empty(batch, first + i, channels).normal_() for i in range(40)]
    met = [x for i, x in enumerate(inputs) if i // 8 % 2 == 0]
    new = [x for i, x in enumerate(inputs) if i // 8 % 2 == 1]
    subject.x = new[len(new) // 2]
    for way in ways:
        with link.attempt(way):
            with link.interruptible():
                model = _copy_for(way, subject)
                runner = WAYS[way](model, met[0])
                for x in met:
                    runner(x)
            _drain(link, device)
            with _turn(link, device):
                bound = subject.bound
                row = _alone(link, device)
                runner(met[0])
                times = [meters.milliseconds(partial(runner, x), device) for x in new]
                row |= {"ms": statistics.median(times), "slowest_ms": max(times)}
                again = partial(runner, subject.x)
                row["repeated_ms"] = meters.median_milliseconds(again, device, settings.repeats)
                link.report(way, **row, **_verdict(subject.error(runner, model), bound))
        _drain(link, device)


def time_first_result(
    link: Link, caches: list[str], settings: Settings, way: str, folder: str
) -> None:
    """From `trace` or `accelerate` to the first result. Each cache gets a new process."""
    os.environ["POLYTAP_CACHE_DIR"] = os.path.join(folder, "polytap")
    os.environ["CUDA_CACHE_PATH"] = os.path.join(folder, "cuda")  # NVRTC has a cache of its own
    subject = _set_up(link, settings)
    model, outputs = _copy_for(way, subject), list[Tensor]()

    def first_call() -> None:
        outputs.append(getattr(polytap, way)(model, subject.x)(subject.x))

    with link.attempt(caches[0]), _turn(link, subject.device):
        bound = subject.bound  # so the model has run on PyTorch
        row = _alone(link, subject.device)
        row["seconds"] = meters.milliseconds(first_call, subject.device) / 1e3
        link.report(caches[0], **row, **_verdict(subject.error_of(outputs[0]), bound))


def _set_up(link: Link, settings: Settings) -> Subject:
    def compiling(event: Any) -> None:
        if event.callback_trigger.name in ("DYNAMO", "LAZY_BACKWARD"):  # not Triton's autotuning
            link.now(Activity.HOST)

    callback.on_compile_start(compiling)
    callback.on_compile_end(lambda _: link.now(Activity.DEVICE))
    # The ways share a process, and must not use up each other's compiles.
    torch._dynamo.config.recompile_limit = 64
    if settings.device.type == "cuda":
        torch.set_num_threads(2)  # for random weights, while other processes need the cores
    name, small, sizes, device, mode, layout, *_ = settings
    with link.interruptible():
        model, x = zoo.draw(name, small, sizes)
        link.now(Activity.DEVICE)
        subject = _patiently(lambda: Subject(model, x, device, mode, layout))
    _drain(link, device)
    return subject


def _copy_for(way: str, subject: Subject) -> Module:
    # Dynamo would make a size symbolic from the start because an earlier way saw it change.
    pgo.reset_code_state()
    model = copy.deepcopy(subject.model)
    frozen = way in ("backend", "accelerate") and not subject.training
    return polytap.freeze(model) if frozen else model


def _verdict(error: float, bound: float) -> Record:
    if error <= bound:
        return {"error": error}
    return {"failure": f"wrong: the error is {error:.2e}, and the bound {bound:.2e}"}


@contextlib.contextmanager
def _turn(link: Link, device: torch.device) -> Iterator[None]:
    with link.turn():
        try:
            meters.settle(device)
            yield
        finally:
            tune_cudnn(False)
            _drain(link, device)


def _alone(link: Link, device: torch.device) -> Record:
    link.pause_all_others()
    return {} if meters.settle(device) else {"disturbed": True}


def _drain(link: Link, device: torch.device) -> None:
    """Waits for this process's kernels, and leaves its spare memory to the others."""
    link.now(Activity.DRAINING)
    try:
        synchronize(device)
    finally:
        link.now(Activity.DEVICE)
    torch.cuda.empty_cache()


def _patiently(work: Callable[[], T]) -> T:
    """Waits for memory, which runs out when many processes happen to call their models at once."""
    for _ in range(4):
        try:
            return work()
        except RuntimeError as error:
            if not _OUT_OF_MEMORY.search(str(error)):
                raise
        gc.collect()
        torch.cuda.empty_cache()
        time.sleep(5)
    return work()
