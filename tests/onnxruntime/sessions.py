"""Small ONNX models, and sessions with and without the provider."""

import numpy as np
import onnx
import onnxruntime
import polytap_onnxruntime
from onnx import helper, numpy_helper

IR_VERSION = 10  # one that every supported ONNX Runtime reads


class Model:
    """A graph in the making. `model.Relu(x)` adds a node; arrays and lists become constants."""

    def __init__(self, seed=0, opset=18):
        self.random = np.random.default_rng(seed)
        self.opset = opset
        self.nodes, self.inputs, self.constants = [], [], []

    def input(self, name, sizes, dtype=np.float32):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, kind, sizes))
        return name

    def data(self, *sizes):
        return self.random.standard_normal(sizes).astype(np.float32)

    def conv(self, x, channels, out, *kernel, **attributes):
        weight = self.data(out, channels, *kernel) / np.float32(np.sqrt(channels * np.prod(kernel)))
        return self.Conv(x, weight, self.data(out), **attributes)

    def _name_of(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value, np.float32 if np.asarray(value).dtype == np.float64 else None)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, **attributes):
            name = f"{operator}{len(self.nodes)}"
            names = [f"{name}.{i}" for i in range(outputs)]
            sources = [self._name_of(value) for value in inputs]
            self.nodes.append(helper.make_node(operator, sources, names, name, **attributes))
            return names if outputs > 1 else names[0]

        return add

    def finish(self, *outputs):
        infos = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, infos, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        return model.SerializeToString()


def options(threads=1, log_level=3):
    made = onnxruntime.SessionOptions()
    made.intra_op_num_threads = threads
    made.log_severity_level = log_level
    return made


def theirs(model):
    plain = options()
    plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, plain, providers=["CPUExecutionProvider"])


def ours(model, device="cpu", alone=False, threads=1, log_level=3, **settings):
    """With `alone`, a node that the provider leaves is an error."""
    made = options(threads, log_level)
    if alone:
        made.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return polytap_onnxruntime.session(model, device, sess_options=made, provider_options=settings)


def assert_close(outputs, wanted, tolerance=2e-5):
    """Relative to the largest value of each output. NaN never passes."""
    for got, want in zip(outputs, wanted, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert np.all(np.abs(got - want) <= tolerance * np.abs(want).max(initial=0))


def compare(model, feeds, tolerance=2e-5, **settings):
    session, reference = ours(model, **settings), theirs(model)
    for feed in feeds:
        assert_close(session.run(None, feed), reference.run(None, feed), tolerance)


def vocoder():
    """A HiFi-GAN stage with a mask, and AdaIN and Snake as exporters spell them out."""
    m = Model()
    x, style = m.input("x", ["n", 6, "t"]), m.input("style", ["n", 16, 1])
    x = m.Mul(m.conv(x, 6, 8, 3, pads=[1, 1]), m.input("mask", [None] * 3))
    x = m.ConvTranspose(m.LeakyRelu(x), m.data(8, 16, 4) / 4, strides=[2], pads=[1, 1])
    centred = m.Sub(x, m.ReduceMean(x, [2]))
    deviation = m.Sqrt(m.Add(m.ReduceMean(m.Mul(centred, centred), [2]), 0.01))
    y = m.Add(m.Mul(style, m.Div(centred, deviation)), style)
    y = m.Add(y, m.Mul(m.data(1, 16, 1), m.Pow(m.Sin(m.Mul(m.data(1, 16, 1), y)), 2.0)))
    y = m.conv(m.Pad(y, [0, 0, 4, 0, 0, 0]), 16, 16, 3, dilations=[2])

    def feed(batch, length):
        mask = (m.data(batch, 1, length) > -1).astype(np.float32)
        return {"x": m.data(batch, 6, length), "style": m.data(batch, 16, 1), "mask": mask}

    return m.finish(m.Add(x, y)), feed
