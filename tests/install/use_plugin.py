"""The plugin's first use, run by clean_clone in an environment that has no PyTorch."""

import importlib.util
import sys
from pathlib import Path

import numpy
import onnx.parser
import onnxruntime
import polytap_onnxruntime

assert Path(polytap_onnxruntime.get_library_path()).is_relative_to(sys.prefix)
assert importlib.util.find_spec("torch") is None

model = onnx.parser.parse_model("""
    <ir_version: 9, opset_import: ["": 19]>
    differences (float[1, 1, n] x) => (float[1, 1, m] y) <float[1, 1, 2] w = {-1, 1}> {
        y = Conv(x, w)
    }""")
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
session = polytap_onnxruntime.session(model.SerializeToString(), sess_options=options)
(y,) = session.run(None, {"x": numpy.array([[[1, 4, 9, 7, 2, 5]]], "float32")})
assert y.tolist() == [[[3, 5, -2, -5, 3]]]
