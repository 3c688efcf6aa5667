"""What is exported holds only ATen's operations, so it runs where polytap is not installed."""

import copy
import sys

import pytest
import torch
from torch import nn

import polytap
from polytap import steps
from slow import slow
from support import assert_close, exact, output_of, random

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def model_of(modules):
    return nn.Sequential(
        modules.Conv1d(3, 8, 4, padding="same", padding_mode="reflect"),
        nn.Tanh(),
        modules.ConvTranspose1d(8, 4, 4, stride=2, output_padding=1),
        modules.Conv1d(4, 2, 3, padding=2, dilation=2, groups=2),
    ).eval()


@pytest.fixture(params=["accelerated", "polytap.nn"])
def case(request):
    """A model, an input, and the right output."""
    plain, x = model_of(nn), random(2, 3, 20)
    ours = (
        model_of(polytap.nn) if request.param == "polytap.nn" else polytap.accelerate(model_of(nn))
    )
    ours.load_state_dict(plain.state_dict())
    return ours, x, plain.double()(exact(x)).detach()


@pytest.mark.parametrize("strict", [True, False])
def test_export(case, strict, launches):
    model, x, wanted = case
    length = {2: torch.export.Dim("length", min=8, max=64)}
    program = torch.export.export(
        model, (random(2, 3, 11),), dynamic_shapes=[length], strict=strict
    )
    assert_close(program.module()(x), wanted)
    assert not launches
    assert_close(model(x), wanted)
    assert len(launches) == 3


@pytest.mark.parametrize("strict", [True, False])
def test_export_of_the_functions(strict, launches):
    class Model(nn.Module):
        def forward(self, x, weight):
            then = [steps.add(x), steps.silu()]
            return polytap.matmul(
                weight[0], polytap.fused_conv(x, weight, padding="causal", then=then)
            )

    inputs = random(2, 3, 9), random(3, 3, 3)
    x, weight = map(exact, inputs)
    wanted = weight[0] @ nn.functional.silu(torch.conv1d(x, weight, padding=2)[..., :-2] + x)
    assert_close(torch.export.export(Model(), inputs, strict=strict).module()(*inputs), wanted)
    assert not launches


def test_torch_compile_is_no_export(case, launches):
    model, x, wanted = case
    torch.compiler.reset()
    assert_close(torch.compile(model, backend="aot_eager", fullgraph=True)(x), wanted)
    # PyTorch 2.4 calls torch.nn's own forward with fake tensors, which accelerate() leaves alone.
    on_aten = torch.__version__ < "2.5" and not isinstance(model[0], polytap.nn.Conv1d)
    assert len(launches) == (1 if on_aten else 3)


@pytest.mark.parametrize("dynamic", [False, True])
def test_nothing_breaks_the_graph(dynamic, launches):
    """Dynamo traces polytap's own Python, and what it can trace differs from release to release."""
    module = polytap.accelerate(nn.Conv2d(4, 4, 3, padding=1).to(memory_format=torch.channels_last))

    def model(x, weight):
        then = [steps.crop(1), steps.add(0.5), steps.group_norm(2), steps.max_pool(2)]
        x = polytap.conv_transpose2d(module(x), weight, stride=[2, 2])
        x = polytap.fused_conv(x, weight, before=[steps.elu()], then=then, padding="same")
        x = polytap.conv_norm_pool(x, weight, num_groups=2, scale=2.0, clamp=(None, 1))
        return polytap.matmul(x, x)

    inputs = random(2, 4, 6, 6), random(4, 4, 3, 3)
    torch.compiler.reset()
    with torch.no_grad():
        output = torch.compile(model, backend="eager", fullgraph=True, dynamic=dynamic)(*inputs)
        assert len(launches) == 5
        assert torch.equal(output, model(*inputs))


def test_jit_trace(case):
    model, x, wanted = case
    assert_close(torch.jit._trace.trace(model, random(2, 3, 11))(x), wanted)


def test_jit_script_of_an_accelerated_model():
    model, x = model_of(nn), random(2, 3, 20)
    wanted = copy.deepcopy(model).double()(exact(x))
    assert_close(torch.jit._script.script(polytap.accelerate(model))(x), wanted)


@pytest.mark.filterwarnings("ignore:Constant folding")
@pytest.mark.parametrize("exporter", ["torchscript", pytest.param("dynamo", marks=slow)])
def test_onnx(case, exporter, tmp_path):
    evaluator = pytest.importorskip("onnx.reference").ReferenceEvaluator
    model, x, wanted = case
    path = str(tmp_path / "model.onnx")
    options = {"dynamo": exporter == "dynamo"} if torch.__version__ >= "2.5" else {}
    torch.onnx.export(model, (x,), path, input_names=["x"], **options)
    (output,) = evaluator(path).run(None, {"x": x.numpy()})
    assert_close(torch.tensor(output), wanted)


@slow
def test_aot_inductor(case, tmp_path):
    model, x, wanted = case
    program = torch.export.export(model, (x,))
    torch._inductor.aoti_compile_and_package(program, package_path=str(tmp_path / "model.pt2"))
    torch.save(x, tmp_path / "x.pt")
    code = """
import sys, torch, torch._inductor
torch.save(torch._inductor.aoti_load_package("model.pt2")(torch.load("x.pt")), "y.pt")
assert "polytap" not in sys.modules
"""
    output_of(sys.executable, "-c", code, cwd=tmp_path)
    assert_close(torch.load(tmp_path / "y.pt"), wanted)
