"""A matrix product with a small inner size."""

import torch
from torch import Tensor, nn

m, k, n = 32768, 32, 32768


class Model(nn.Module):
    def forward(self, A: Tensor, B: Tensor) -> Tensor:
        return torch.matmul(A, B)


def get_inputs() -> list[Tensor]:
    return [torch.rand(m, k), torch.rand(k, n)]


def get_init_inputs() -> list[object]:
    return []
