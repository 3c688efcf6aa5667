"""How the backward pass is traced, and what the forward pass keeps for it."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from .._gradients import gradients, takes_weight_gradient
from .._jobs import DTYPES
from .._layer import Layer, Operation
from .._network.sizes import hint
from .._obstacles import amx_obstacle, device_obstacle, limit_obstacle
from .._operator import call

_BACKWARD = torch.ops.aten.convolution_backward.default


def with_input_gradients(decompositions: dict[Any, Any]) -> dict[Any, Any]:
    """ATen computes a convolution's three gradients in one operation. The input's is split off, as
    the dual convolution, which a network can take. So is the weight's, where ours is faster."""
    inductors = decompositions.get(_BACKWARD, lambda *_: NotImplemented)
    return {**decompositions, _BACKWARD: partial(_split, inductors)}


def partitioner_settings(module: GraphModule) -> dict[str, bool]:
    """Of a convolution, a norm and an activation, the forward pass should keep one tensor, not two.
    The backward pass goes over the norm's input anyway, so it may as well activate it again."""
    called = [
        type(each.get_submodule(node.target)) if node.op == "call_module" else node.target
        for each in module.modules()
        if isinstance(each, GraphModule)
        for node in each.graph.nodes
    ]
    names = (getattr(each, "__name__", "").replace("_", "").lower() for each in called)
    has_norm = any(name.startswith(("groupnorm", "instancenorm")) for name in names)
    return {"ban_recompute_materialized_backward": False} if has_norm else {}


def _split(
    inductors: Any, gradient: Tensor, x: Tensor, weight: Tensor, bias_sizes: Any, *rest: Any
) -> Any:
    *geometry, (of_input, of_weight, of_bias) = rest
    ours = of_input, of_weight and takes_weight_gradient(x), False
    layer = any(ours) and _can_take(gradient, x, weight) and _layer(weight.dim() - 2, *geometry)
    if not layer or limit_obstacle(layer) or amx_obstacle(x, weight):
        return inductors(gradient, x, weight, bias_sizes, *rest)
    if ours[1] or not (of_weight or of_bias):
        return tuple(gradients(call, layer, (x, weight, None), gradient, rest[-1]))
    others = _BACKWARD(gradient, x, weight, bias_sizes, *geometry, (False, of_weight, of_bias))[1:]
    return gradients(call, layer, (x, weight, None), gradient, ours)[0], *others


def _can_take(*tensors: Tensor) -> bool:
    return all(
        each.dtype == tensors[0].dtype
        and each.dtype in DTYPES
        and all(map(hint, each.shape))
        and not device_obstacle(each.device)
        for each in tensors
    )


def _layer(
    rank: int, stride: Any, padding: Any, dilation: Any, transposed: bool, extra: Any, groups: Any
) -> Layer:
    def per_axis(numbers: Any) -> tuple[int, ...]:
        return tuple(map(int, numbers)) * (rank // len(numbers))

    return Layer(
        Operation.CONV_TRANSPOSE if transposed else Operation.CONV,
        rank,
        groups=int(groups),
        stride=per_axis(stride),
        dilation=per_axis(dilation),
        padding=per_axis(padding),
        padding_end=per_axis(padding),
        output_padding=per_axis(extra) if transposed else (),
    )
