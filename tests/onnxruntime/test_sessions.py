"""The provider as a whole: what it claims, its caches, threads, options and errors."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import polytap_onnxruntime
import pytest
from onnx import TensorProto, helper

from sessions import Model, assert_close, compare, options, ours, theirs, vocoder

SIZES = [(1, 20), (3, 33), (1, 2), (2, 70), (1, 20)]


def one_conv(**attributes):
    m = Model()
    return m, m.finish(m.conv(m.input("x", ["n", "c", "t"]), 4, 16, 3, **attributes))


def test_one_fused_network_serves_every_size(capfd):
    model, feed = vocoder()
    compare(model, [feed(*size) for size in SIZES], alone=True, log_level=0)
    log = capfd.readouterr().err
    assert re.search(r"takes (\d+) of \1 nodes, with 3 convolutions, in 1 regions", log)
    assert log.count("has a new network") == 1
    assert re.search(r"snake.* conv ", log)
    assert "moments" in log
    assert ": pad" not in log


def test_more_sizes_than_are_kept():
    model, feed = vocoder()
    compare(model, [feed(1, 2 + i % 40) for i in range(90)])


def test_more_networks_than_are_kept():
    m = Model()
    model = m.finish(m.Add(m.conv(m.input("x", [None] * 3), 4, 3, 1), m.input("y", None)))
    shapes = [(), (5,), (3, 1), (2, 1, 1), (1, 3, 5), (2, 3, 5), (4, 2, 1, 5)]
    compare(model, [{"x": m.data(2, 4, 5), "y": m.data(*s)} for s in shapes * 2], alone=True)


def test_an_empty_batch():
    m, model = one_conv()
    compare(model, [{"x": m.data(0, 4, 9)}, {"x": m.data(1, 4, 9)}])


def test_weights_that_are_inputs_may_change():
    m = Model()
    model = m.finish(m.Conv(m.input("x", [1, 16, 90]), m.input("w", [16, 16, 3])))
    compare(model, [{"x": m.data(1, 16, 90), "w": m.data(16, 16, 3)} for _ in range(3)], alone=True)


def test_a_convolution_in_a_branch():
    m = Model()
    x, weight = m.Relu(m.input("x", ["n", 4, "t"])), m._name_of(m.data(16, 4, 3))

    def branch(pads):
        result = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
        conv = helper.make_node("Conv", [x, weight], ["y"], pads=pads)
        return helper.make_graph([conv], "branch", [], [result])

    y = m.If(m.input("go", [], bool), then_branch=branch([2, 0]), else_branch=branch([0, 2]))
    model = m.finish(m.Add(y, m.conv(x, 4, 16, 1)))
    compare(model, [{"x": m.data(1, 4, 9), "go": np.array(go)} for go in (True, False, True)])


def test_only_regions_with_a_float32_convolution_are_claimed(capfd):
    m = Model()
    halves = m.Conv(m.input("h", [1, 2, 5], np.float16), m.data(3, 2, 3).astype(np.float16))
    ours(m.finish(halves, m.Tanh(m.Relu(m.input("x", [3])))), log_level=1)
    assert "takes 0 of 3 nodes" in capfd.readouterr().err


def test_concurrent_runs():
    model, feed = vocoder()
    feeds = [feed(1 + i % 3, 40 + 7 * (i % 25)) for i in range(200)]
    session, reference = ours(model, threads=2), theirs(model)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda one: session.run(None, one), feeds))
    for one, result in zip(feeds, results, strict=True):
        assert_close(result, reference.run(None, one))


@pytest.mark.parametrize("threads", [1, 2])
def test_it_runs_on_the_sessions_threads_and_starts_none(threads, capfd):
    model, feed = vocoder()
    made, one = options(threads, log_level=1), feed(4, 4000)
    session = polytap_onnxruntime.session(
        model, sess_options=made, provider_options={"threads": "0"}
    )
    before = set(os.listdir("/proc/self/task"))
    result = session.run(None, one)
    assert set(os.listdir("/proc/self/task")) <= before
    assert 1 <= int(re.search(r"counts (\d+) threads", capfd.readouterr().err)[1]) <= threads
    assert np.array_equal(result[0], ours(model).run(None, one)[0])


def test_registering_by_hand_needs_no_pytorch(tmp_path):
    (tmp_path / "model.onnx").write_bytes(one_conv()[1])
    program = """
import sys, numpy, onnxruntime as ort, polytap_onnxruntime as plugin
ort.register_execution_provider_library("mine", plugin.get_library_path())
options = ort.SessionOptions()
devices = [d for d in ort.get_ep_devices() if d.ep_name == plugin.get_ep_name()]
options.add_provider_for_devices(devices, {})
for session in ort.InferenceSession("model.onnx", options), plugin.session("model.onnx"):
    assert session.get_providers()[0] == plugin.get_ep_name()
    assert session.run(None, {"x": numpy.ones((1, 4, 9), "f")})[0].shape == (1, 16, 7)
del session, options, devices
ort.unregister_execution_provider_library("mine")
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"device": "gpu"}, 'device is "gpu"'),
        ({"device": "cuda:-1"}, 'device is "cuda:-1"'),
        ({"device": "cuda:999"}, "polytap: "),
        ({"math": "fast"}, 'math is "fast"'),
        ({"claim": ""}, 'claim is ""'),
        ({"speed": "1"}, 'no option "speed"'),
    ],
)
def test_a_bad_option_is_named(settings, message):
    with pytest.raises(Exception, match=message):
        ours(one_conv()[1], **settings)


def test_session_options_serve_once():
    made = onnxruntime.SessionOptions()
    polytap_onnxruntime.session(one_conv()[1], sess_options=made)
    with pytest.raises(ValueError, match="has a provider already"):
        polytap_onnxruntime.session(one_conv()[1], sess_options=made)


def test_a_bad_input_names_the_node_and_spoils_nothing():
    m, model = one_conv()
    session, good = ours(model, log_level=4), {"x": m.data(1, 4, 9)}
    with pytest.raises(Exception, match=r"Conv0.*has 5 channels"):
        session.run(None, {"x": m.data(1, 5, 9)})
    with pytest.raises(Exception, match="Conv0"):
        session.run(None, {"x": m.data(1, 4, 2)})
    assert_close(session.run(None, good), theirs(model).run(None, good))
