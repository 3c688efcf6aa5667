"""conv_norm_pool.py on polytap."""

import torch
from torch import Tensor, nn

import polytap


class ModelNew(nn.Module):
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
        self.pool, self.clamp = maxpool_kernel_size, (clamp_min, clamp_max)

    def forward(self, x: Tensor) -> Tensor:
        conv, norm = self.conv, self.group_norm
        # polytap would read a vector as one value a channel, where PyTorch lays it along a row.
        scale = torch.atleast_2d(self.scale)
        return polytap.conv_norm_pool(
            x,
            conv.weight,
            conv.bias,
            num_groups=norm.num_groups,
            norm_weight=norm.weight,
            norm_bias=norm.bias,
            eps=norm.eps,
            scale=scale,
            pool=self.pool,
            clamp=self.clamp,
        )
