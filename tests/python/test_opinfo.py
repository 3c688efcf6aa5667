"""PyTorch's own samples of each convolution, with gradients of the first and second order."""

import sys
from functools import partial

import pytest
import torch

import polytap
from slow import slow
from support import check_gradients, output_of, peer

pytestmark = slow
NAMES = [f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)]


# Importing them locks PyTorch's global switches, so that is done in a process of its own.
PROGRAM = """
import sys, torch
from torch.testing._internal.common_methods_invocations import op_db
infos = [each for each in op_db if each.name.startswith("nn.functional.conv")]
draw = lambda info: [(s.input, s.args, s.kwargs) for s in info.sample_inputs("cpu", torch.float32)]
torch.save({info.name.rpartition(".")[2]: draw(info) for info in infos}, sys.argv[1])
"""


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    pytest.importorskip("expecttest")
    path = tmp_path_factory.mktemp("opinfo") / "samples.pt"
    output_of(sys.executable, "-c", PROGRAM, path)
    return torch.load(path)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", NAMES)
def test_samples(samples, name, device):
    assert samples[name]
    for x, others, options in samples[name]:
        tensors = [each for each in (x, *others) if each is not None]
        ours, theirs = (partial(f, **options) for f in (getattr(polytap, name), peer(name)))
        check_gradients(ours, theirs, tensors, device, order=2)
