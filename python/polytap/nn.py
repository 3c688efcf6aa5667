"""torch.nn's convolution modules, on polytap's kernels. They add no state of their own."""

from typing import Any

import torch
from torch import Tensor

from ._conv import conv_layer, transposed_layer
from ._run import run

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]


class _Conv:
    def _conv_forward(self: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        rank, mode = len(self.kernel_size), self.padding_mode
        layer = conv_layer(
            rank, weight, self.stride, self.padding, self.dilation, self.groups, mode
        )
        return run(layer, input, weight, bias)


class _ConvTranspose:
    def forward(self: Any, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if self.padding_mode != "zeros":
            raise ValueError(f"a transposed convolution cannot pad with {self.padding_mode!r}")
        rank, output_padding = len(self.kernel_size), self.output_padding
        if output_size is not None:
            output_padding = self._output_padding(
                input, output_size, self.stride, self.padding, self.kernel_size, rank, self.dilation
            )
        layer = transposed_layer(
            rank, self.stride, self.padding, output_padding, self.dilation, self.groups
        )
        return run(layer, input, self.weight, self.bias)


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
