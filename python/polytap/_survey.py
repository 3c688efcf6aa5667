"""Runs a model once to see its convolutions, compiles their kernels, and times them both ways."""

import contextlib
import math
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from . import _aten
from ._classes import class_obstacle, convolutions, to_polytap, to_pytorch
from ._jobs import Signature, prepare
from ._kinds import layer_of, on_pytorch
from ._launch import launch, readable, settings
from ._layer import Layer, Operation, PaddingMode
from ._obstacles import call_obstacle, patch_obstacle
from ._optional import Optional
from ._run import autocast
from ._side_by_side import side_by_side

_TIE = 0.95  # PyTorch must win by more than the clock's noise
_CLEAR_WIN = 0.8  # after which a race needs no more turns


class Call(NamedTuple):
    layer: Layer
    signatures: tuple[Signature | None, ...]  # input, weight, bias, operands


@dataclass
class Finding:
    """One convolution module. The times, in seconds, are of all its calls together."""

    name: str
    module: Module
    input_sizes: tuple[int, ...] | None = None  # of its first call
    calls: list[Call] = field(default_factory=list)
    obstacle: str = ""
    polytap_time: float = 0.0
    pytorch_time: float = 0.0

    @property
    def pytorch_is_faster(self) -> bool:
        return self.pytorch_time < _TIE * self.polytap_time


def survey(model: Module, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> list[Finding]:
    findings = [Finding(name, module) for name, module in convolutions(model)]
    with contextlib.ExitStack() as stack:
        for finding in findings:
            stack.enter_context(_watched(finding))
        stack.enter_context(undisturbed(model))
        model(*inputs, **keywords)

    calls = {call for finding in findings for call in finding.calls}
    refusals = prepare_all(calls)
    times = {call: _race(call) for call in calls if call not in refusals}
    for finding in findings:
        for call in finding.calls:
            finding.obstacle = finding.obstacle or refusals.get(call, "")
            ours, theirs = times.get(call, (0.0, 0.0))
            finding.polytap_time += ours
            finding.pytorch_time += theirs
    return findings


def prepare_all(calls: Collection[Call]) -> dict[Call, str]:
    """Compiles the calls' kernels side by side. Returns why, for those that polytap refuses."""

    def prepare_one(call: Call, threads: int) -> None:
        assert call.signatures[0]
        on_gpu = call.signatures[0].device.type == "cuda"
        arithmetic, _ = settings(call.layer, on_gpu)
        prepare(call.layer, arithmetic, 0 if on_gpu else threads, *call.signatures)

    tasks = [partial(prepare_one, call, torch.get_num_threads()) for call in calls]
    outcomes = zip(calls, side_by_side(tasks, "layers"), strict=True)
    return {call: str(refusal) for call, refusal in outcomes if refusal}


@contextlib.contextmanager
def undisturbed(model: Module) -> Iterator[None]:
    """Evaluates, leaving statistics and random numbers as they were."""
    modes = {module: module.training for module in model.modules()}
    gpus = {each.get_device() for each in model.parameters() if each.is_cuda}
    try:
        for module in modes:
            module.training = False
        with torch.no_grad(), torch.random.fork_rng(gpus):
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode


@contextlib.contextmanager
def _watched(finding: Finding) -> Iterator[None]:
    """Notes the calls that would reach polytap, and runs them on PyTorch's kernels."""
    module = finding.module
    was_accelerated, inputs = isinstance(module, Optional), []

    def note_input(_: Module, arguments: tuple[Any, ...]) -> None:
        first = arguments[0] if arguments else None
        inputs.append(tuple(first.shape) if type(first) is Tensor and not first.is_nested else ())

    def convolve(*arguments: Any) -> Any:
        output = on_pytorch(module, *arguments)
        finding.obstacle = _note(finding, *arguments) or finding.obstacle
        return output

    try:
        to_polytap(module)
        vars(module)["_polytap_call"] = convolve
        with module.register_forward_pre_hook(note_input):
            yield
        if inputs and not finding.calls and not finding.obstacle:
            finding.obstacle = _why_not_reached(module)
        finding.obstacle = class_obstacle(module) or finding.obstacle
        finding.input_sizes = finding.input_sizes or next(iter(inputs), None)
    finally:
        vars(module).pop("_polytap_call", None)
        if not was_accelerated:
            to_pytorch(module)


def _why_not_reached(module: Module) -> str:
    if {"forward", "_conv_forward"} & vars(module).keys():
        return "its forward has been replaced"
    patched = isinstance(module, Optional) and patch_obstacle(module)
    return patched or "its forward does not end in torch.nn's"


def _note(finding: Finding, input: Any, weight: Any, bias: Any, output_padding: Any) -> str:
    """Adds the call to the finding, or returns why polytap cannot take it."""
    if obstacle := call_obstacle(input, weight, bias):
        return obstacle
    try:
        layer = layer_of(finding.module, weight, output_padding)
        tensors = readable(layer, tuple(map(autocast, (input, weight, bias))))
    except (RuntimeError, TypeError, ValueError) as error:
        return str(error)
    signatures = tuple(None if each is None else Signature.of(each) for each in tensors)
    finding.calls.append(Call(layer, signatures))
    finding.input_sizes = finding.input_sizes or tuple(input.shape)
    return ""


def _race(call: Call) -> tuple[float, float]:
    """polytap's time and PyTorch's: the best of a few turns each."""
    tensors: tuple[Any, ...] = tuple(each and _random(each) for each in call.signatures)
    device = tensors[0].device
    runners: tuple[Callable[[], Tensor], ...] = (
        partial(launch, call.layer, tensors),
        _with_pytorch(call.layer, tensors),
    )
    with torch.autocast(device.type, enabled=False):
        for runner in runners:
            runner()
        # Short calls go in bursts, so that waiting for the GPU is not what is timed.
        best = [clock(runner, 1, device) for runner in runners]
        bursts = [min(math.ceil(1e-3 / seconds), 50) for seconds in best]
        for _ in range(3):
            times = [clock(*each, device) for each in zip(runners, bursts, strict=True)]
            best = [*map(min, best, times)]
            if best[0] < _CLEAR_WIN * best[1]:
                break
    return best[0], best[1]


def _with_pytorch(layer: Layer, tensors: tuple[Any, ...]) -> Callable[[], Tensor]:
    """The call as torch.nn makes it, with no more Python around it than that has."""
    if layer.padding_mode != PaddingMode.ZEROS or layer.padding != layer.padding_end:
        return partial(_aten.compute, layer, tensors)
    options = {name: getattr(layer, name) for name in ("stride", "padding", "dilation", "groups")}
    if layer.operation == Operation.CONV:
        return partial(getattr(torch, f"conv{layer.rank}d"), *tensors, **options)
    options["output_padding"] = layer.output_padding
    return partial(getattr(torch, f"conv_transpose{layer.rank}d"), *tensors, **options)


def _random(signature: Signature) -> Tensor:
    sizes, strides, dtype, device, misalignment = signature
    first = misalignment // dtype.itemsize
    span = sum(max(size - 1, 0) * stride for size, stride in zip(sizes, strides, strict=True))
    values = torch.empty(first + span + 1, dtype=dtype, device=device)
    values.uniform_(-1, 1, generator=torch.Generator(device))
    return values.as_strided(sizes, strides, first)


def clock(runner: Callable[[], object], burst: int, device: torch.device) -> float:
    wait = torch.cuda.synchronize if device.type == "cuda" else torch.cpu.synchronize
    wait(device)
    start = time.perf_counter()
    for _ in range(burst):
        runner()
    wait(device)
    return (time.perf_counter() - start) / burst
