"""torch.nn's convolution modules, on polytap's kernels. They add no state of their own."""

from typing import Any

import torch
from torch import Tensor

from ._kinds import Kind, layer_of, on_pytorch, output_padding_of
from ._modes import is_recorded
from ._run import run

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]


class _Module:
    def _polytap_call(self, input: Tensor, weight: Tensor, bias: Any, output_padding: Any) -> Any:
        if is_recorded():
            return on_pytorch(self, input, weight, bias, output_padding)
        return run(layer_of(self, weight, output_padding), input, weight, bias)


class _Conv(_Module):
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        output: Tensor = self._polytap_call(input, weight, bias, None)
        return output


class _ConvTranspose(_Module):
    def forward(self: Any, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        usual = output_size is None and self.padding_mode == "zeros"
        output_padding = (
            self.output_padding if usual else output_padding_of(self, input, output_size)
        )
        output: Tensor = self._polytap_call(input, self.weight, self.bias, output_padding)
        return output


class Conv1d(_Conv, torch.nn.Conv1d):
    """As torch.nn.Conv1d."""

    _polytap_kind = Kind(1, transposed=False)


class Conv2d(_Conv, torch.nn.Conv2d):
    """As torch.nn.Conv2d."""

    _polytap_kind = Kind(2, transposed=False)


class Conv3d(_Conv, torch.nn.Conv3d):
    """As torch.nn.Conv3d."""

    _polytap_kind = Kind(3, transposed=False)


class ConvTranspose1d(_ConvTranspose, torch.nn.ConvTranspose1d):
    """As torch.nn.ConvTranspose1d."""

    _polytap_kind = Kind(1, transposed=True)


class ConvTranspose2d(_ConvTranspose, torch.nn.ConvTranspose2d):
    """As torch.nn.ConvTranspose2d."""

    _polytap_kind = Kind(2, transposed=True)


class ConvTranspose3d(_ConvTranspose, torch.nn.ConvTranspose3d):
    """As torch.nn.ConvTranspose3d."""

    _polytap_kind = Kind(3, transposed=True)
