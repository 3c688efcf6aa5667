"""Holds a result against PyTorch in float64."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

import calls
from polytap._layer import Layer, Operation

_CHECKED_ELEMENTS = 2**22  # of a large output; never less than two samples
_UNFOLDED_ELEMENTS = 2**27  # of one piece of a reference on a CPU
FP32_BOUND, TF32_BOUND = 2e-6, 5e-4


class Verdict(NamedTuple):
    error: float
    bound: float


def check(layer: Layer, mode: str, call: calls.Call, tensors: list[Any]) -> Verdict:
    """The call's error, which is NaN if any element at all is NaN or was never written."""
    torch.set_deterministic_debug_mode("warn")  # new tensors are filled with NaN
    try:
        output = call(*tensors)
    finally:
        torch.set_deterministic_debug_mode("default")

    peer = calls.pytorch(layer)
    part, tensors = _take_part(layer, output, tensors)
    # Only this call goes untuned: cuDNN keeps its first choice for a shape and a type.
    tuned, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    reference = _in_float64(layer, tensors, part)
    if layer.before and output.dtype != torch.float32:
        other = _in_float64(layer._replace(before=()), _rounded_after_steps(layer, tensors), part)
        reference = min(reference, other, key=lambda each: relative_error(part, each))
    torch.backends.cudnn.benchmark = tuned
    error = relative_error(part, reference)
    if output.numel() and output.max().isnan():
        error = math.nan

    if output.dtype != torch.float32:
        return Verdict(
            error, relative_error(reference.to(output.dtype), reference) + 2 * FP32_BOUND
        )
    if mode == "tf32":
        return Verdict(error, TF32_BOUND)
    if error > FP32_BOUND:
        return Verdict(error, max(FP32_BOUND, 2 * relative_error(peer(*tensors), reference)))
    return Verdict(error, FP32_BOUND)


def _rounded_after_steps(layer: Layer, tensors: list[Any]) -> list[Any]:
    """A 16-bit layer may round the result of its `before` steps, as PyTorch does."""
    x, weight, bias, *operands = tensors
    exact = calls.apply_steps(layer.before, x.double(), tuple(each.double() for each in operands))
    return [exact.to(x.dtype), weight, bias, *(operands if layer.then else ())]


def _in_float64(layer: Layer, tensors: list[Any], like: Tensor) -> Tensor:
    """In float64 a CPU first copies the input once for each tap, which for a volume can be tens of
    gigabytes. So a plain convolution is summed there over a few input channels at a time."""
    peer = calls.pytorch(layer)

    def call(*some: Any) -> Tensor:
        return peer(*(None if each is None else each.double() for each in some))

    x, weight, bias, *_ = tensors
    plain = layer.operation == Operation.CONV and not (layer.before or layer.then)
    if not (plain and layer.groups == 1 and x.is_cpu):
        return call(*tensors)
    unfolded = like[:, 0].numel() * weight[0, 0].numel()  # of one channel
    channels = max(_UNFOLDED_ELEMENTS // max(unfolded, 1), 1)
    first, *others = zip(x.split(channels, 1), weight.split(channels, 1), strict=True)
    total = call(*first, bias)
    for piece in others:
        total += call(*piece, None)
    return total


def _take_part(layer: Layer, output: Tensor, tensors: list[Any]) -> tuple[Tensor, list[Any]]:
    """Some samples (or a matmul's rows) from first to last, and the tensors that give just them."""
    is_matmul = layer.operation == Operation.MATMUL
    axis = -2 if is_matmul else -output.dim()
    size = output.shape[axis]
    largest = max(output.numel(), tensors[int(is_matmul)].numel(), 1)
    count = max(_CHECKED_ELEMENTS * size // largest, 2)
    if count >= size:
        return output, tensors

    chosen = torch.tensor([i * (size - 1) // (count - 1) for i in range(count)]).to(output.device)
    steps = layer.then if is_matmul else layer.before + layer.then
    positions = {int(is_matmul)} | {3 + index for step in steps for index in step.operands}
    return output.index_select(axis, chosen), [
        tensor.index_select(axis, chosen)
        if position in positions and tensor.dim() >= -axis and tensor.shape[axis] == size
        else tensor
        for position, tensor in enumerate(tensors)
    ]


def relative_error(value: Tensor, reference: Tensor) -> float:
    if value.shape != reference.shape:
        raise ValueError(f"the output has size {value.shape}, but should have {reference.shape}")
    difference = torch.linalg.vector_norm(value.double() - reference)
    return float(difference and difference / torch.linalg.vector_norm(reference))
