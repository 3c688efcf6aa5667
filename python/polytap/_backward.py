"""A convolution's whole backward pass as one network, so that it takes one call into C."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from . import _C
from ._gradients import Gradients, dual_of, weight_gradient_of
from ._layer import Layer, Operation, Sizes
from ._network.graph import Graph, Guards
from ._network.nodes import Kind, Role
from ._network.operators.layers import layer_node
from ._network.program import Program, Settings
from ._network.translate import Translation

_Layout = tuple[Sizes, Sizes]


class _Backward:
    def __init__(
        self,
        layer: Layer,
        needed: tuple[bool, ...],
        dtype: torch.dtype,
        learned: torch.dtype,
        device: torch.device,
        *layouts: _Layout,
    ) -> None:
        """`learned` is the type of the weight's and the bias's gradients. The layouts are those of
        the input, the weight and the output's gradient."""
        fakes = [torch.empty_strided(*each, dtype=dtype, device="meta") for each in layouts]
        g = Graph(Guards.NONE)
        names = "input", "weight", "gradient"
        x, weight, gradient = (
            g.source(Role.INPUT, *each) for each in zip(names, fakes, strict=True)
        )
        outputs, results = [], []
        if needed[0]:
            dual, _ = dual_of(layer, x.shape[2:], weight.shape[2:])
            outputs.append(layer_node(g, dual, gradient, weight))
            results.append(torch.empty_like(fakes[0]))
        if needed[1]:
            pair = (x, gradient) if layer.operation == Operation.CONV else (gradient, x)
            total = layer_node(g, weight_gradient_of(layer), *pair, window=weight.shape[2:])
            outputs.append(g.cast(total, learned))
            results.append(torch.empty_like(fakes[1], dtype=learned))
        if needed[2]:
            total = g.node(Kind.SUM, gradient, axes=(0, *range(2, gradient.rank)))
            outputs.append(g.reshape(g.cast(total, learned), gradient.shape[1:2]))
            results.append(fakes[2].new_empty(gradient.shape[1], dtype=learned))
        self._program = Program(Translation(g, device, [], outputs, results), ())
        self._runners: dict[Settings, _C.Runner] = {}

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        settings = self._program.settings()
        runner = self._runners.get(settings)
        if runner is None:
            runner = self._runners[settings] = self._program.build(settings, {})
        return self._program.run(runner, inputs, ())


_backward_for = functools.lru_cache(maxsize=1024)(_Backward)


def gradients_at_once(
    layer: Layer, tensors: Sequence[Tensor], needed: tuple[bool, ...], learned: torch.dtype | None
) -> Gradients:
    """Of a convolution with a batch, no steps and zero padding, given (input, weight, the output's
    gradient). They have no gradients in turn."""
    x, layouts = tensors[0], [(each.shape, each.stride()) for each in tensors]
    backward = _backward_for(layer, needed, x.dtype, learned or x.dtype, x.device, *layouts)
    found = iter(backward.run(tensors))
    return [next(found) if need else None for need in needed]
