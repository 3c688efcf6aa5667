"""ONNX's own Conv and ConvTranspose cases, through the C API's padding for each side."""

import importlib

import pytest
import torch

from polytap._layer import Layer, Operation
from polytap._run import run
from support import assert_close

onnx = pytest.importorskip("onnx")


def onnx_cases():
    """Importing an operator's module registers its cases; all operators would take much longer."""
    package = importlib.import_module("onnx.backend.test.case.node")
    for operator in ("conv", "convtranspose"):
        importlib.import_module(f"{package.__name__}.{operator}")
    return {case.name: case for case in package._NodeTestCases}


CASES = onnx_cases()


def layer_of(node, sizes, kernel):
    """Follows the operators' specification."""
    given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    rank, transposed = len(kernel), node.op_type == "ConvTranspose"
    stride, dilation, extra = (
        torch.tensor(given.get(name, [default] * rank))
        for name, default in (("strides", 1), ("dilations", 1), ("output_padding", 0))
    )
    start, end = torch.tensor(given.get("pads", [0] * 2 * rank)).view(2, rank)
    automatic, span = given.get("auto_pad", b"NOTSET"), (kernel - 1) * dilation + 1
    if automatic.startswith(b"SAME") or "output_shape" in given:
        if transposed:
            wanted = torch.as_tensor(given.get("output_shape", sizes * stride))
            total = (sizes - 1) * stride + extra + span - wanted
        else:
            total = ((sizes - 1) // stride * stride + span - sizes).clamp(min=0)
        # A negative total lengthens the output, at its end.
        start = ((total + (automatic != b"SAME_UPPER")) // 2).clamp(min=0)
        end = total - start
    per_axis = {
        "stride": stride,
        "dilation": dilation,
        "padding": start,
        "padding_end": end,
        "output_padding": extra,
    }
    return Layer(
        Operation.CONV_TRANSPOSE if transposed else Operation.CONV,
        rank,
        groups=given.get("group", 1),
        **{name: tuple(values.tolist()) for name, values in per_axis.items()},
    )


def test_the_cases_with_uneven_sides_are_there():
    assert {"test_convtranspose_autopad_same", "test_convtranspose_output_shape"} <= set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_onnx_case(name, device):
    (node,) = CASES[name].model.graph.node
    for inputs, (wanted,) in CASES[name].data_sets:
        x, weight, *bias = (torch.tensor(array, device=device) for array in inputs)
        layer = layer_of(node, torch.tensor(x.shape[2:]), torch.tensor(weight.shape[2:]))
        assert_close(run(layer, x, weight, *bias or [None]), torch.tensor(wanted).double())
