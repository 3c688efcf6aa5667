"""A convolution, GroupNorm, a scale, a max-pool and a clamp."""

import torch
from torch import Tensor, nn

batch_size, height, width = 128, 128, 128
in_channels, out_channels, kernel_size, num_groups = 8, 64, 3, 16
scale_shape, maxpool_kernel_size, clamp_min, clamp_max = (out_channels, 1, 1), 4, 0.0, 1.0


class Model(nn.Module):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        num_groups: int,
        scale_shape: tuple[int, ...],
        maxpool_kernel_size: int,
        clamp_min: float,
        clamp_max: float,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.group_norm = nn.GroupNorm(num_groups, out_channels)
        self.scale = nn.Parameter(torch.ones(scale_shape))
        self.maxpool = nn.MaxPool2d(maxpool_kernel_size)
        self.clamp_min, self.clamp_max = clamp_min, clamp_max

    def forward(self, x: Tensor) -> Tensor:
        x = self.group_norm(self.conv(x)) * self.scale
        return torch.clamp(self.maxpool(x), self.clamp_min, self.clamp_max)


def get_inputs() -> list[Tensor]:
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs() -> list[object]:
    return [
        in_channels,
        out_channels,
        kernel_size,
        num_groups,
        scale_shape,
        maxpool_kernel_size,
        clamp_min,
        clamp_max,
    ]
