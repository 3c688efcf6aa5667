"""device="cuda": on a GPU if there is one, and on the host stand-in."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import test_random_graphs
from sessions import Model, assert_close, ours, theirs, vocoder


def check_vocoder(lengths):
    """The third run of one length replays a CUDA graph."""
    model, feed = vocoder()
    session, reference = ours(model, "cuda", alone=True), theirs(model)
    feeds = [feed(1, length) for length in lengths]
    for one in feeds:
        assert_close(session.run(None, one), reference.run(None, one))
    return session, reference, feeds


@pytest.fixture
def gpu():
    m = Model()
    try:
        ours(m.finish(m.Relu(m.input("x", [1]))), "cuda")
    except Exception as error:
        pytest.skip(f"no GPU: {error}")


@pytest.mark.gpu
def test_lengths_and_concurrent_runs(gpu):
    session, reference, feeds = check_vocoder([50, 50, 50, 50, 61, 57, 50])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda one: session.run(None, one), feeds * 20))
    for one, result in zip(feeds * 20, results, strict=True):
        assert_close(result, reference.run(None, one))


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(6))
def test_random_graph(gpu, seed):
    test_random_graphs.check_graph(seed, "cuda", [(2, 37)])


def test_on_the_stand_in():
    folder = Path(os.environ.get("POLYTAP_STANDIN", ""))
    if not (folder / "libstandin_cuda.so").is_file():
        pytest.skip("POLYTAP_STANDIN names no build of tests/standin")
    settings = {
        "POLYTAP_LIBCUDA": str(folder.resolve() / "libstandin_cuda.so"),
        "POLYTAP_LIBNVRTC": str(folder.resolve() / "libstandin_nvrtc.so"),
        "POLYTAP_CACHE_MB": "0",
    }
    program = [sys.executable, "-c", "import test_gpu; test_gpu.check_vocoder([9, 9, 9, 9, 11])"]
    subprocess.run(program, cwd=Path(__file__).parent, env=os.environ | settings, check=True)
