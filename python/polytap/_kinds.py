"""torch.nn's six convolution modules, and what a call of each computes."""

import operator
from typing import Any

import torch.nn.functional as F
from torch import Tensor
from torch.nn.modules import conv

from ._arguments import per_axis, remembered
from ._conv import conv_layer, sized_conv_layer, transposed_layer
from ._layer import Layer, PaddingMode, Sizes


class Kind:
    """One of the six: its class, the method of that which convolves, and what that calls in F.

    A module's is type(module)._polytap_kind: PyTorch 2.4's Dynamo cannot read it from an instance.
    """

    def __init__(self, rank: int, transposed: bool) -> None:
        self.rank, self.transposed = rank, transposed
        self.module: Any = getattr(conv, f"Conv{'Transpose' * transposed}{rank}d")
        self.method = "forward" if transposed else "_conv_forward"
        self.function = f"conv{'_transpose' * transposed}{rank}d"


KINDS = [Kind(rank, transposed) for transposed in (False, True) for rank in (1, 2, 3)]


def kind_of(module: Any) -> Kind:
    for kind in KINDS:
        if isinstance(module, kind.module):
            return kind
    raise TypeError(f"{type(module).__name__} is not one of torch.nn's convolutions")


def layer_of(module: Any, weight: Tensor, output_padding: Any) -> Layer:
    """From the very attributes that torch.nn's code reads, since any may have been set anew."""
    kind, mode = type(module)._polytap_kind, module.padding_mode
    stride, dilation, groups = module.stride, module.dilation, module.groups
    rank = operator.index(kind.rank)  # torch.compile(dynamic=True) may have made it a symbol
    if kind.transposed:
        return transposed_layer(rank, stride, module.padding, output_padding, dilation, groups)
    if mode == "zeros":
        return conv_layer(rank, weight, stride, module.padding, dilation, groups)
    amounts = tuple(module._reversed_padding_repeated_twice)
    return _padded_layer(rank, stride, amounts, dilation, groups, mode)


@remembered
def _padded_layer(
    rank: int, stride: Sizes, amounts: Sizes, dilation: Sizes, groups: int, mode: str
) -> Layer:
    """A convolution of F.pad(input, amounts, mode)."""
    if mode not in ("constant", "reflect", "replicate", "circular"):
        raise ValueError(f"padding_mode cannot be {mode!r}")
    if len(amounts) != 2 * rank or min(amounts) < 0:
        raise NotImplementedError(f"a {rank}-D convolution cannot pad by {amounts}")
    return sized_conv_layer(rank, (), stride, 0, dilation, groups, "zeros")._replace(
        padding_mode=PaddingMode.ZEROS if mode == "constant" else PaddingMode[mode.upper()],
        padding=per_axis("padding", amounts[-2::-2], rank),
        padding_end=per_axis("padding", amounts[::-2], rank),
    )


def output_padding_of(module: Any, input: Tensor, output_size: Any) -> Any:
    """All that a transposed module's forward does before it convolves."""
    if module.padding_mode != "zeros":
        raise ValueError(f"a transposed convolution cannot pad with {module.padding_mode!r}")
    geometry = module.stride, module.padding, module.kernel_size
    rank = type(module)._polytap_kind.rank
    return tuple(module._output_padding(input, output_size, *geometry, rank, module.dilation))


def on_pytorch(module: Any, input: Tensor, weight: Tensor, bias: Any, output_padding: Any) -> Any:
    """The call as torch.nn makes it. The weight is not read again, since a parametrization may
    have a state or draw random numbers."""
    kind = type(module)._polytap_kind
    if not kind.transposed:
        return kind.module._conv_forward(module, input, weight, bias)
    options = module.stride, module.padding, output_padding, module.groups, module.dilation
    return getattr(F, kind.function)(input, weight, bias, *options)
