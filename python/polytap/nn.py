"""torch.nn's convolution modules, on polytap's kernels. They add no state of their own."""

from typing import Any

import torch
from torch import Tensor

from ._conv import conv_layer, transposed_layer
from ._layer import Layer
from ._run import run

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]


def _layer_of(module: Any, input: Tensor, weight: Tensor, output_size: Any = None) -> Layer:
    """What a call of one of these modules, or of torch.nn's, computes."""
    rank, mode = len(module.kernel_size), module.padding_mode
    stride, padding, dilation = module.stride, module.padding, module.dilation
    if not module.transposed:
        return conv_layer(rank, weight, stride, padding, dilation, module.groups, mode)
    if mode != "zeros":
        raise ValueError(f"a transposed convolution cannot pad with {mode!r}")
    output_padding = module.output_padding
    if output_size is not None:
        output_padding = module._output_padding(
            input, output_size, stride, padding, module.kernel_size, rank, dilation
        )
    return transposed_layer(rank, stride, padding, output_padding, dilation, module.groups)


class _Conv:
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return run(_layer_of(self, input, weight), input, weight, bias)


class _ConvTranspose:
    def forward(self: Any, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        weight = self.weight  # a parametrization computes it anew each time
        return run(_layer_of(self, input, weight, output_size), input, weight, self.bias)


class Conv1d(_Conv, torch.nn.Conv1d):
    """As torch.nn.Conv1d."""


class Conv2d(_Conv, torch.nn.Conv2d):
    """As torch.nn.Conv2d."""


class Conv3d(_Conv, torch.nn.Conv3d):
    """As torch.nn.Conv3d."""


class ConvTranspose1d(_ConvTranspose, torch.nn.ConvTranspose1d):
    """As torch.nn.ConvTranspose1d."""


class ConvTranspose2d(_ConvTranspose, torch.nn.ConvTranspose2d):
    """As torch.nn.ConvTranspose2d."""


class ConvTranspose3d(_ConvTranspose, torch.nn.ConvTranspose3d):
    """As torch.nn.ConvTranspose3d."""
