"""The six convolutions, with torch.nn.functional's signatures."""

from torch import Tensor

from ._arguments import PerAxis, integer, per_axis, remembered
from ._layer import Layer, Operation, PaddingMode, Sizes
from ._run import run


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """As torch.nn.functional.conv1d."""
    return run(conv_layer(1, weight, stride, padding, dilation, groups), input, weight, bias)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """As torch.nn.functional.conv2d."""
    return run(conv_layer(2, weight, stride, padding, dilation, groups), input, weight, bias)


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """As torch.nn.functional.conv3d."""
    return run(conv_layer(3, weight, stride, padding, dilation, groups), input, weight, bias)


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """As torch.nn.functional.conv_transpose1d."""
    layer = transposed_layer(1, stride, padding, output_padding, dilation, groups)
    return run(layer, input, weight, bias)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """As torch.nn.functional.conv_transpose2d."""
    layer = transposed_layer(2, stride, padding, output_padding, dilation, groups)
    return run(layer, input, weight, bias)


def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """As torch.nn.functional.conv_transpose3d."""
    layer = transposed_layer(3, stride, padding, output_padding, dilation, groups)
    return run(layer, input, weight, bias)


def conv_layer(
    rank: int,
    weight: Tensor,
    stride: PerAxis,
    padding: PerAxis | str,
    dilation: PerAxis,
    groups: int,
    padding_mode: str = "zeros",
) -> Layer:
    weight_sizes = weight.shape if type(padding) is str and isinstance(weight, Tensor) else ()
    return sized_conv_layer(rank, weight_sizes, stride, padding, dilation, groups, padding_mode)


@remembered
def sized_conv_layer(
    rank: int,
    weight_sizes: Sizes,
    stride: PerAxis,
    padding: PerAxis | str,
    dilation: PerAxis,
    groups: int,
    padding_mode: str,
) -> Layer:
    stride, dilation = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    if not isinstance(padding, str):
        start = end = per_axis("padding", padding, rank)
    elif padding == "valid":
        start = end = (0,) * rank
    elif padding != "same":
        raise RuntimeError(f"padding must be 'valid', 'same' or integers, not {padding!r}")
    elif max(stride) > 1:
        raise RuntimeError(f"padding='same' needs a stride of 1, not {stride}")
    else:
        # A weight of the wrong rank is reported with the other faults of tensors.
        totals = [d * max(k - 1, 0) for d, k in zip(dilation, weight_sizes[2:], strict=False)]
        start = tuple(total // 2 for total in totals)
        end = tuple(total - total // 2 for total in totals)
    mode = PaddingMode[padding_mode.upper()]
    return Layer(
        Operation.CONV, rank, mode, integer("groups", groups), stride, dilation, start, end
    )


@remembered
def transposed_layer(
    rank: int,
    stride: PerAxis,
    padding: PerAxis,
    output_padding: PerAxis,
    dilation: PerAxis,
    groups: int,
) -> Layer:
    if isinstance(padding, tuple) and padding and isinstance(padding[0], str):
        # torch.nn's modules have split the word into its letters.
        raise TypeError(
            f"a transposed convolution's padding takes integers, not {''.join(padding)!r}"
        )
    padding = per_axis("padding", padding, rank)
    return Layer(
        Operation.CONV_TRANSPOSE,
        rank,
        groups=integer("groups", groups),
        stride=per_axis("stride", stride, rank),
        dilation=per_axis("dilation", dilation, rank),
        padding=padding,
        padding_end=padding,
        output_padding=per_axis("output_padding", output_padding, rank),
    )
