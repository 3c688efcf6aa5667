"""A strided, dilated transposed 3-D convolution."""

import torch
from torch import Tensor, nn

batch_size, depth, height, width = 16, 16, 32, 32
in_channels, out_channels = 32, 64
kernel_size, stride, padding, dilation = 3, 2, 1, 2


class Model(nn.Module):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        padding: int = 0,
        dilation: int = 1,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.conv_transpose3d = nn.ConvTranspose3d(
            in_channels, out_channels, kernel_size, stride, padding, dilation=dilation, bias=bias
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.conv_transpose3d(x)


def get_inputs() -> list[Tensor]:
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs() -> list[object]:
    return [in_channels, out_channels, kernel_size, stride, padding, dilation]
