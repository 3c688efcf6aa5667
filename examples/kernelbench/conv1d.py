"""A long 1-D convolution."""

import torch
from torch import Tensor, nn

batch_size, length = 32, 131072
in_channels, out_channels, kernel_size = 64, 128, 3


class Model(nn.Module):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        padding: int = 0,
        dilation: int = 1,
        groups: int = 1,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.conv1d = nn.Conv1d(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.conv1d(x)


def get_inputs() -> list[Tensor]:
    return [torch.rand(batch_size, in_channels, length)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size]
