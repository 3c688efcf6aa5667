"""Piper and Kokoro themselves, and the manual's examples. They download 400 MB."""

import os
import re
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import onnx
import pytest

import voices
from sessions import assert_close, ours, theirs

pytestmark = pytest.mark.skipif(not os.environ.get("SLOW_TESTS"), reason="set SLOW_TESTS=1")
MANUAL = Path(__file__).parents[2] / "docs/onnxruntime.md"


@pytest.mark.parametrize("math", ["fp32", "fma"])
def test_piper(math):
    path = voices.path_of("piper-medium")
    session, reference = ours(path, math=math), theirs(path)
    for phonemes in 30, 1, 47:
        feed = voices.feed(session, phonemes)
        assert_close(session.run(None, feed), reference.run(None, feed), 1e-3)


def test_kokoro_with_one_excitation():
    """The waveform's phase is an integral of the pitch, and wraps, so the least change in that
    alters it. So the pitch is compared, and then the waveform that comes of the same excitation."""
    model = onnx.load(voices.path_of("kokoro"))
    graph = model.graph
    pitch = next(node.output[0] for node in graph.node if "F0_proj/Conv" in node.name)
    excited = [node for node in graph.node if re.search(r"noise_convs.\d/Conv$", node.name)]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in (pitch, excited[0].input[0]))
    reference = theirs(model.SerializeToString())
    del graph.output[-1]
    graph.input.append(onnx.helper.make_tensor_value_info("given", onnx.TensorProto.FLOAT, None))
    for node in excited:
        node.input[0] = "given"
    session = ours(model.SerializeToString())
    for phonemes in 12, 21:
        feed = voices.feed(reference, phonemes)
        *wanted, excitation = reference.run(None, feed)
        assert_close(session.run(None, {**feed, "given": excitation}), wanted, 1e-3)


@pytest.mark.parametrize("package", ["piper", "kokoro_onnx"])
def test_manual(package, tmp_path):
    examples = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    (example,) = (text for text in examples if f"from {package} " in text)
    subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True)
    with wave.open(str(tmp_path / "hello.wav")) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
        assert len(samples) > file.getframerate() / 2
        assert samples.std() > 300
