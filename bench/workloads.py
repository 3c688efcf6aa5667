"""Workloads: lines of layer text, and the tensors to run them on."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from polytap import _C
from polytap._jobs import Signature
from polytap._layer import Layer, Operation, PaddingMode, Sizes, Step, StepKind


class Shape(NamedTuple):
    sizes: Sizes
    order: Sizes  # of the axes in memory, coarsest first

    def strides(self) -> Sizes:
        strides, stride = [0] * len(self.sizes), 1
        for axis in reversed(self.order):
            strides[axis] = stride
            stride *= max(self.sizes[axis], 1)
        return tuple(strides)


@dataclass(frozen=True)
class Workload:
    suite: str  # the name of its file
    name: str
    layer: Layer
    shapes: tuple[Shape | None, ...]  # input, weight, bias, operands

    def signatures(self, dtype: torch.dtype, device: torch.device) -> list[Signature | None]:
        return [
            Signature(shape.sizes, shape.strides(), dtype, device) if shape else None
            for shape in self.shapes
        ]

    def random_tensors(self, dtype: torch.dtype, device: torch.device) -> list[Any]:
        """Uniform in +-1, but for weights, which are scaled to keep the sums near that range."""
        generator = torch.Generator(device).manual_seed(0)

        def random(shape: Shape, bound: float) -> Tensor:
            tensor = torch.empty_strided(shape.sizes, shape.strides(), dtype=dtype, device=device)
            return tensor.uniform_(-bound, bound, generator=generator)

        bounds = {1: max(self._terms(), 1) ** -0.5}
        return [
            random(shape, bounds.get(position, 1.0)) if shape else None
            for position, shape in enumerate(self.shapes)
        ]

    def _terms(self) -> int:
        """About how many products one sum has."""
        assert self.shapes[1]
        weight = self.shapes[1].sizes
        if self.layer.operation == Operation.MATMUL:
            return weight[-1]
        if self.layer.operation == Operation.CONV:
            return math.prod(weight[1:])
        taps = math.prod(weight[2:]) // math.prod(self.layer.stride)
        return weight[0] // self.layer.groups * max(taps, 1)

    def channels_last(self) -> "Workload":
        """With each tensor that has the input's rank in that layout."""
        rank = self.layer.rank + 2
        order = (0, *range(2, rank), 1)
        shapes = (
            shape._replace(order=order) if shape and len(shape.sizes) == rank else shape
            for shape in self.shapes
        )
        return replace(self, shapes=tuple(shapes))

    def fit_cpu(self) -> "Workload":
        """An eighth of the batch; a matmul at most 8192 x 8192, in at most 4 batches."""
        on_input = {0} | {3 + index for step in self.layer.before for index in step.operands}

        def fit(position: int, sizes: Sizes) -> Sizes:
            if self.layer.operation == Operation.MATMUL:
                *batch, rows, columns = sizes
                rows = rows if position in on_input else min(rows, 8192)
                columns = columns if position == 1 else min(columns, 8192)
                return (*(min(size, 4) for size in batch), rows, columns)
            if position == 1 or len(sizes) < self.layer.rank + 2:
                return sizes
            return (min(sizes[0], max(sizes[0] // 8, 1)), *sizes[1:])

        shapes = (
            shape._replace(sizes=fit(position, shape.sizes)) if shape else None
            for position, shape in enumerate(self.shapes)
        )
        return replace(self, shapes=tuple(shapes))


def read(source: str) -> list[Workload]:
    """The workloads of a file, or the one that `source` itself describes."""
    is_layer = "=" in source and not Path(source[:255]).exists()
    lines = [source] if is_layer else Path(source).read_text(encoding="utf-8").split("\n")
    suite = "other layers" if is_layer else Path(source).name
    workloads = []
    for number, line in enumerate(lines, 1):
        try:
            parsed = _C.parse(line)
        except RuntimeError as error:
            raise ValueError(f"{'layer' if is_layer else source}:{number}: {error}") from None
        if parsed:
            name, layer, layouts = parsed
            if layer[0] > Operation.MATMUL:
                raise ValueError(f"{source}:{number}: give bench/gradients.py the layer itself")
            shapes = tuple(_shape(*layout) if layout else None for layout in layouts)
            workloads.append(Workload(suite, name or line.strip(), _layer(*layer), shapes))
    return workloads


def _shape(sizes: Sizes, strides: Sizes) -> Shape:
    order = sorted(range(len(sizes)), key=lambda axis: (-strides[axis], sizes[axis] == 1))
    return Shape(sizes, tuple(order))


def _layer(operation: int, rank: int, padding_mode: int, *rest: Any) -> Layer:
    layer = Layer(Operation(operation), rank, PaddingMode(padding_mode), *rest)
    return layer._replace(before=_steps(layer.before), then=_steps(layer.then))


def _steps(steps: tuple[Any, ...]) -> tuple[Step, ...]:
    return tuple(Step(StepKind(kind), *rest) for kind, *rest in steps)
