"""Checks and times the gradients of layers' weights, on polytap and on PyTorch."""

import argparse
import re
import statistics
import sys
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import workloads
from check import relative_error
from machine import MODES, channels_last, clock_in_turn, name_and_software, select
from markdown_table import ratio, table
from polytap import _aten
from polytap._gradients import weight_gradient_of
from polytap._launch import launch
from polytap._layer import Layer, Operation
from workloads import Workload

# Both libraries round, so these only tell right from wrong. The tests hold the bounds.
_TOLERANCES = {"fp32": 1e-4, "tf32": 2e-3, "fp16": 2e-3, "bf16": 2e-2}
_MIXES = 4


def as_gradient(workload: Workload, mode: str, device: torch.device) -> tuple[Layer, list[Tensor]]:
    """The gradient as a layer, with its (input, weight, output's gradient)."""
    layer = workload.layer._replace(before=(), then=())
    x, weight = workload.random_tensors(MODES[mode], device)[:2]
    if not layer.rank:
        gradient = torch.matmul(weight, x).uniform_(-1, 1)
        return Layer(Operation.MATMUL_WEIGHT_GRADIENT), [x, weight, gradient]
    if layer.padding_mode:
        layer, x = _aten.with_padded_input(layer, x)
    sizes = _aten.sum_over_taps(layer, x.to("meta"), weight.to("meta"), None).shape
    order = (0, *range(2, x.dim()), 1) if x.stride(1) == 1 < x.shape[1] else range(x.dim())
    strides = workloads.Shape(sizes, tuple(order)).strides()
    gradient = x.new_empty_strided(sizes, strides).uniform_(-1, 1)
    if layer.operation == Operation.CONV_TRANSPOSE:
        x, gradient = gradient, x
    return weight_gradient_of(layer), [x, weight, gradient]


def mixed_error(layer: Layer, tensors: list[Tensor], found: Tensor) -> float:
    """Against float64, which decides where the two libraries differ. The whole gradient would take
    too long, so each group's channels are mixed at random into a few. Every element counts."""
    x, weight, gradient = tensors
    outs, ins = weight.shape[0] // layer.groups, weight.shape[1]
    of_outs, of_ins = (
        torch.randn(min(count, _MIXES), count, dtype=torch.float64, device=x.device)
        for count in (outs, ins)
    )

    def mixed(tensor: Tensor, axis: int, mix: Tensor) -> Tensor:
        groups = tensor.double().movedim(axis, -1).unflatten(-1, (-1, mix.shape[1]))
        result: Tensor = (groups @ mix.T).flatten(-2).movedim(-1, axis)
        return result

    found = mixed(mixed(found, 0, of_outs), 1, of_ins)
    x, gradient = mixed(x, 1, of_ins), mixed(gradient, 1, of_outs)
    return relative_error(found, _aten.weight_gradient(layer, x, found, gradient))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("sources", nargs="+", metavar="FILE|LAYER", help="forward layers")
    add("--only", metavar="REGEX", default="", help="rows whose name this matches")
    add("--device", default="cuda:0" if torch.cuda.is_available() else "cpu")
    add("--mode", choices=MODES, default="fp32")
    add("--channels-last", action="store_true", help="for layers of two and three axes")
    add("--repeats", type=int, default=5)
    options = parser.parse_args()
    device = torch.device(options.device)
    try:
        found = [each for source in options.sources for each in workloads.read(source)]
        found = [each for each in found if re.search(options.only, each.name)]
    except (OSError, ValueError, re.error) as error:
        parser.error(str(error))
    if not found:
        parser.error(f"no layer's name matches {options.only!r}")
    print(*name_and_software(device), options.mode, sep="; ")
    select(device, options.mode)
    torch.backends.cudnn.benchmark = True

    rows, speed_ups, failed = [], [], False
    for workload in found:
        sized = workload.fit_cpu() if device.type == "cpu" else workload
        layer, tensors = as_gradient(sized, options.mode, device)
        if options.channels_last and layer.rank > 1:
            tensors = list(map(channels_last, tensors))
        x, weight, gradient = tensors
        calls: dict[str, Callable[[], Tensor]] = {
            "polytap": partial(launch, layer, (x, weight, None, gradient)),
            "pytorch": partial(_aten.weight_gradient, layer, x, weight, gradient),
        }
        difference = relative_error(calls["polytap"](), calls["pytorch"]().double())
        if not difference <= _TOLERANCES[options.mode] and layer.rank:
            difference = mixed_error(layer, tensors, calls["polytap"]())
        failed |= not difference <= _TOLERANCES[options.mode]
        timings = clock_in_turn(calls, device, options.repeats)
        ours, theirs = (1e3 * timings[who].seconds for who in calls)
        speed_ups.append(theirs / ours)
        times = {"polytap, ms": f"{ours:.3f}", "PyTorch, ms": f"{theirs:.3f}"}
        verdict = {"speed-up": ratio(theirs / ours), "difference": f"{difference:.1e}"}
        rows.append({"layer": workload.name} | times | verdict)
        print(*rows[-1].values(), file=sys.stderr, flush=True)
    print(table(rows), f"\ngeometric mean: {statistics.geometric_mean(speed_ups):.2f}", sep="\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
