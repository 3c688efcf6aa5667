"""Public models, as they are. They need transformers, diffusers, timm and MONAI."""

import copy

import pytest
import torch
from compiling import count, with_explanations

import polytap
import zoo
from slow import slow
from support import assert_close, exact

pytestmark = slow
BOUND = 1e-4  # of up to a hundred layers
TRACED = ["hifigan", "vits", "dac", "mimi", "oobleck", "bigvgan_block", "wan_block", "segresnet"]
TRACED += ["resnet50", "convnext"]


def build(name, device):
    for library in ("transformers", "diffusers", "timm"):
        pytest.importorskip(library)
    if name == "vits":
        from transformers.models.vits.modeling_vits import VitsConfig, VitsHifiGan

        model = VitsHifiGan(VitsConfig(flow_size=8, upsample_initial_channel=32)).eval()
        model.apply_weight_norm()
        return model.to(device), torch.randn(2, 8, 9, device=device)
    return zoo.build(name, small=True, device=device)


def at_several_sizes(name, x):
    """The other sizes are multiples of 8 more, which a U-Net needs."""
    axis = 1 if name == "hifigan" else -1
    for batch, more in ((len(x), 0), (len(x), 8), (3, 16)):
        sizes = [batch, *x.shape[1:]]
        sizes[axis] += more
        yield torch.randn(sizes).to(x)


@pytest.mark.parametrize("name", TRACED)
@torch.no_grad()
def test_traced(name, device):
    model, x = build(name, device)
    network, reference = polytap.trace(model, x), copy.deepcopy(model).cpu().double()
    for each in at_several_sizes(name, x):
        assert_close(network(each), reference(exact(each)), BOUND)


@pytest.mark.parametrize("name", [*TRACED, "sd_vae"])
@pytest.mark.usefixtures("rests")
@torch.no_grad()
def test_compiled(name, device):
    model, x = build(name, device)
    ours, reference = torch.compile(model, backend="polytap"), copy.deepcopy(model).cpu().double()
    convolutions = sum(isinstance(each, torch.nn.modules.conv._ConvNd) for each in model.modules())
    for each in list(at_several_sizes(name, x))[:2]:
        output, explanations = with_explanations(ours, each)
        assert_close(output, reference(exact(each)), BOUND)
        assert name == "mimi" or sum(count(text, "layers") for text in explanations) >= convolutions
