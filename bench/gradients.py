"""Checks and times the gradients of convolutions' weights, on polytap and on PyTorch."""

import argparse
import re
import statistics
import sys
from functools import partial

import torch
from torch import Tensor

import workloads
from check import relative_error
from machine import MODES, channels_last, clock, name_and_software, select
from markdown_table import ratio, table
from polytap import _aten
from polytap._launch import launch
from polytap._layer import Layer, Operation
from workloads import Workload

# Both libraries round, so these only tell right from wrong. The tests hold the bounds.
_TOLERANCES = {"fp32": 1e-4, "tf32": 2e-3, "fp16": 2e-3, "bf16": 2e-2}


def as_gradient(workload: Workload, mode: str, device: torch.device) -> tuple[Layer, list[Tensor]]:
    """The gradient as a layer, with its (input, weight, output's gradient)."""
    layer = workload.layer._replace(before=(), then=())
    x, weight = workload.random_tensors(MODES[mode], device)[:2]
    if layer.padding_mode:
        layer, x = _aten.with_padded_input(layer, x)
    sizes = _aten.sum_over_taps(layer, x.to("meta"), weight.to("meta"), None).shape
    order = (0, *range(2, x.dim()), 1) if x.stride(1) == 1 < x.shape[1] else range(x.dim())
    strides = workloads.Shape(sizes, tuple(order)).strides()
    gradient = x.new_empty_strided(sizes, strides).uniform_(-1, 1)
    if layer.operation == Operation.CONV_TRANSPOSE:
        ends = tuple(a - b for a, b in zip(layer.padding_end, layer.output_padding, strict=True))
        layer, x, gradient = layer._replace(padding_end=ends, output_padding=()), gradient, x
    return layer._replace(operation=Operation.CONV_WEIGHT_GRADIENT), [x, weight, gradient]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("sources", nargs="+", metavar="FILE|LAYER", help="forward layers; matmuls are left out")
    add("--only", metavar="REGEX", default="", help="rows whose name this matches")
    add("--device", default="cuda:0" if torch.cuda.is_available() else "cpu")
    add("--mode", choices=MODES, default="fp32")
    add("--channels-last", action="store_true", help="for layers of two and three axes")
    add("--repeats", type=int, default=5)
    options = parser.parse_args()
    device = torch.device(options.device)
    try:
        found = [each for source in options.sources for each in workloads.read(source)]
        found = [each for each in found if each.layer.rank and re.search(options.only, each.name)]
    except (OSError, ValueError, re.error) as error:
        parser.error(str(error))
    if not found:
        parser.error(f"no convolution's name matches {options.only!r}")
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
        calls = (
            partial(launch, layer, (x, weight, None, gradient)),
            partial(_aten.weight_gradient, layer, x, weight, gradient),
        )
        difference = relative_error(calls[0](), calls[1]().double())
        failed |= not difference <= _TOLERANCES[options.mode]
        ours, theirs = (1e3 * clock(call, device, options.repeats).seconds for call in calls)
        speed_ups.append(theirs / ours)
        times = {"polytap, ms": f"{ours:.3f}", "PyTorch, ms": f"{theirs:.3f}"}
        verdict = {"speed-up": ratio(theirs / ours), "difference": f"{difference:.1e}"}
        rows.append({"layer": workload.name} | times | verdict)
        print(*rows[-1].values(), file=sys.stderr, flush=True)
    print(table(rows), f"\ngeometric mean: {statistics.geometric_mean(speed_ups):.2f}", sep="\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
