"""Attention joins a network where its heads are wide, and is left to PyTorch elsewhere."""

import copy

import pytest
import torch
import torch.nn.functional as F
from compiling import compiled, kernels, with_explanations
from torch import nn

import polytap
from polytap._hopper import has_wgmma
from support import assert_close, exact, needs_gpu, random


class Middle(nn.Module):
    """As in a video VAE: the queries, keys and values are views of one convolution's output."""

    def __init__(self, width, **options):
        super().__init__()
        self.qkv, self.out = nn.Conv2d(16, 3 * width, 1), nn.Conv2d(width, 16, 1)
        self.options = options

    def forward(self, x):
        q, k, v = self.qkv(x).flatten(2).mT.contiguous().unsqueeze(1).chunk(3, -1)
        y = F.scaled_dot_product_attention(q, k, v, **self.options)
        return self.out(y.squeeze(1).mT.unflatten(2, x.shape[2:]))


def expect_right(function, model, x):
    """Scores multiply two rounded tensors, so the error is of several roundings."""
    reference = copy.deepcopy(model).cpu().double()(exact(x))
    assert_close(function(x), reference, torch.finfo(x.dtype).eps + 1e-6)


@pytest.fixture
def hopper():
    if not has_wgmma(torch.device("cuda")):
        pytest.skip("no Hopper GPU")


@needs_gpu
@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize(
    ("width", "dtype", "scale"), [(512, torch.bfloat16, None), (384, torch.float16, 0.37)]
)
@torch.no_grad()
def test_wide_heads_are_taken(width, dtype, scale):
    model = Middle(width, scale=scale).to("cuda", dtype)
    first, second = (random(2, 16, n, 23, device="cuda", dtype=dtype) for n in (9, 70))
    network, whole = polytap.trace(model, first), compiled(model)
    for x in (first, second):
        expect_right(network, model, x)
        expect_right(whole, model, x)
    assert "attention" in kernels(network.explain())
    with torch.profiler.profile() as profile:
        _, (explanation,) = with_explanations(whole, second)
    assert "attention" in kernels(explanation)
    assert not [event.name for event in profile.events() if "scaled_dot" in event.name]


@needs_gpu
@pytest.mark.usefixtures("hopper")
@torch.no_grad()
def test_a_nan_stays_in_its_query():
    q, k, v = (random(1, 2, 100, 320, device="cuda", dtype=torch.float16) for _ in range(3))
    network = polytap.trace(lambda *qkv: F.scaled_dot_product_attention(*qkv), q, k, v)
    q[0, 1, 70, 5] = torch.nan
    wrong = network(q, k, v).isnan()
    assert wrong[0, 1, 70].all()
    assert wrong.sum() == 320


@pytest.mark.parametrize(
    ("width", "options", "why"),
    [(64, {}, "257 to 512 channels"), (384, {"is_causal": True}, "it has a mask")],
)
@pytest.mark.usefixtures("rests")
@torch.no_grad()
def test_the_rest_is_left(width, options, why, device):
    dtype = torch.float16 if device == "cuda" else torch.float32
    model = Middle(width, **options).to(device, dtype)
    x = random(2, 16, 5, 7, device=device, dtype=dtype)
    with pytest.raises(NotImplementedError, match=f"scaled_dot_product_attention.*{why}"):
        polytap.trace(model, x)
    expect_right(compiled(model), model, x)
    assert "attention" not in "".join(with_explanations(compiled(model), x)[1])
