"""ONNX's own cases for each operator in the provider's table."""

import importlib
import pkgutil
import re
from pathlib import Path

import numpy as np
import onnx.backend.test.case.node as node_cases
import pytest
from onnx import defs, numpy_helper

from sessions import IR_VERSION, ours

TABLE = Path(__file__).parents[2] / "onnxruntime/src/operators/operators.c"
OPERATORS = set(re.findall(r'^    \{"(\w+)",', TABLE.read_text(), re.MULTILINE))
OPERATORS.remove("Shape")  # is claimed only together with its users, as in the random graphs
NEWEST_OPSET = 23  # of those that every supported ONNX Runtime reads

# Operators take these inputs only as constants.
CONSTANT_INPUTS = {"Pad": [2], "Resize": [2], "Pow": [1]}

# The forms that are left to ONNX Runtime. Every other case must be claimed.
LEFT = re.compile(
    r"pool_.*(ceil|same|dilations|argmax)|averagepool_2d_pads_large|training_mode|wrap"
    r"|^test_pow(?!_bcast_scalar)"
    r"|^test_resize_(?!upsample_scales_(nearest|linear)$)"
)


def collect():
    """Making every operator's cases takes long, so only the modules of ours are imported."""
    wanted = {name.lower() for name in OPERATORS}
    for module in pkgutil.iter_modules(node_cases.__path__):
        if module.name.replace("_", "") in wanted:
            importlib.import_module(f"{node_cases.__name__}.{module.name}")
    return [case for case in node_cases._NodeTestCases if is_float32_case(case)]


def is_float32_case(case):
    arrays = [*case.data_sets[0][0], *case.data_sets[0][1]]
    nodes = case.model.graph.node
    return (
        len(nodes) == 1
        and nodes[0].op_type in OPERATORS
        and all(isinstance(array, np.ndarray | np.generic) for array in arrays)
        and all(array.dtype in (np.float32, np.int64, np.int32) for array in arrays)
        and arrays[-1].dtype == np.float32
        and "expanded" not in case.name
    )


CASES = collect()


def prepare(case):
    model = type(case.model)()
    model.CopyFrom(case.model)
    graph, (inputs, outputs) = model.graph, case.data_sets[0]
    node = graph.node[0]
    model.ir_version = IR_VERSION
    # Later versions of these operators only add types.
    since = defs.get_schema(node.op_type, model.opset_import[0].version).since_version
    model.opset_import[0].version = max(7, min(since, NEWEST_OPSET))
    feed = {info.name: np.asarray(array) for info, array in zip(graph.input, inputs, strict=True)}
    for i in CONSTANT_INPUTS.get(node.op_type, []):
        if i < len(node.input) and (name := node.input[i]):
            graph.initializer.append(numpy_helper.from_array(feed.pop(name), name))
            graph.input.remove(next(info for info in graph.input if info.name == name))
    if node.op_type == "LayerNormalization":  # without the statistics, which are for training
        del node.output[1:], graph.output[1:]
    return model.SerializeToString(), feed, outputs[: len(graph.output)]


def test_every_operator_has_cases():
    assert {case.model.graph.node[0].op_type for case in CASES} == OPERATORS


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case):
    model, feed, wanted = prepare(case)
    if LEFT.search(case.name):
        with pytest.raises(Exception, match="fallback to CPU EP has been explicitly disabled"):
            ours(model, alone=True, log_level=4, claim="everything")
        return
    outputs = ours(model, alone=True, claim="everything").run(None, feed)
    for got, want in zip(outputs, wanted, strict=True):
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, rtol=case.rtol, atol=1e-6, equal_nan=False)
