"""Fast convolutions, transposed convolutions and small-K matrix products for PyTorch."""

# The extension must find PyTorch's OpenMP runtime already loaded, or there would be two.
import torch  # noqa: F401

from . import _C, nn, steps
from ._accelerate import accelerate, restore
from ._conv import (
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
)
from ._frozen import freeze, unfreeze
from ._fused import conv_norm_pool, fused_conv
from ._matmul import matmul
from ._report import report
from ._stream import Stream
from ._trace import Network, trace
from ._transforms import allow_transforms

__version__ = _C.version()
__all__ = [
    "Network",
    "Stream",
    "accelerate",
    "allow_transforms",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_norm_pool",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "freeze",
    "fused_conv",
    "matmul",
    "nn",
    "report",
    "restore",
    "steps",
    "trace",
    "unfreeze",
]
