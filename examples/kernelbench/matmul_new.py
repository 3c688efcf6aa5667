"""matmul.py on polytap."""

from torch import Tensor, nn

import polytap


class ModelNew(nn.Module):
    def forward(self, A: Tensor, B: Tensor) -> Tensor:
        return polytap.matmul(A, B)
