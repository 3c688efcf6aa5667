"""polytap's output is channels-last if its input or weight is. PyTorch's depends on the padding and
on which of its kernels it picks, and a later view() may count on that."""

from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor
from torch._C import _get_cudnn_enabled, _get_mkldnn_enabled
from torch.compiler import is_dynamo_compiling

from . import _aten
from ._layer import Layer, Operation, PaddingMode

_MOST_ANSWERS = 1024
_answers: dict[Hashable, bool] = {}


def as_pytorch_would(output: Tensor, layer: Layer, x: Tensor, weight: Tensor, bias: Any) -> Tensor:
    """The channels-last output, or a contiguous copy if that is what PyTorch would return."""
    if is_dynamo_compiling():  # nothing reads this result, so the compiler never computes it
        keep = _aten.compute(layer, (x, weight, bias)).stride(-layer.rank - 1) == 1
    else:
        tensors = x.shape, x.stride(), weight.shape, weight.stride(), output.dtype, x.is_cuda
        key = layer, tensors, _get_cudnn_enabled(), _get_mkldnn_enabled(), torch.get_num_threads()
        answer = _answers.get(key)
        if answer is None:
            if len(_answers) >= _MOST_ANSWERS:
                _answers.clear()
            answer = _answers[key] = _is_channels_last(layer, x, weight, output.dtype)
        keep = answer
    return output if keep else output.clone(memory_format=torch.contiguous_format)


def _is_channels_last(layer: Layer, x: Tensor, weight: Tensor, dtype: torch.dtype) -> bool:
    """Asks ATen which kernel it would pick, as PyTorch's fake tensors do."""
    x, weight = x.detach(), weight.detach()
    if layer.padding_mode != PaddingMode.ZEROS or layer.padding != layer.padding_end:
        layer, x = _aten.with_padded_input(layer, x)
    if x.dim() == layer.rank + 1:
        x = x.unsqueeze(0)
    x, weight = x.to(dtype), weight.to(dtype)
    transposed, extra = layer.operation == Operation.CONV_TRANSPOSE, (0,) * layer.rank
    geometry = layer.stride, layer.padding, layer.dilation, transposed
    aten: Any = torch._C
    backend = aten._select_conv_backend(
        x, weight, None, *geometry, layer.output_padding or extra, layer.groups
    )
    format = aten._conv_determine_backend_memory_format(x, weight, backend)
    return bool(format != torch.contiguous_format)
