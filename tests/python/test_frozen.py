"""freeze() and unfreeze(). A change through .data shows whether a call read a packed copy."""

import copy
import pickle
import sys
import weakref
from pathlib import Path

import pytest
import torch

import polytap
from polytap._frozen import frozen
from support import assert_close, build_standin, check, needs_gpu, output_of, random, reference


def wide_layer(device):
    """Even eight channels' weights are too large for shared memory, and there are too many pixels
    for blocks to share a sum. So a GPU packs the weight, whatever tiles it chooses."""
    module = polytap.accelerate(torch.nn.Conv1d(4096, 8, 1, bias=False, device=device))
    pixels = 127 if device == "cpu" else 16383  # the stand-in has two multiprocessors
    return module.requires_grad_(False), random(1, 4096, pixels, device=device)


def packed_copies_are_used_and_renewed(device):
    module, x = wide_layer(device)
    weight, expected = module.weight, reference("conv1d", x, module.weight)
    assert polytap.freeze(module) is module
    assert_close(module(x), expected)
    weight.data.neg_()
    assert_close(polytap.freeze(module)(x), expected)
    assert_close(polytap.conv1d(x, weight), expected)
    check("conv1d", x, weight[:4])  # another view of the same address
    for twin in (copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert_close(twin(x), -expected)

    module.load_state_dict({"weight": 2 * weight})
    assert_close(module(x), -2 * expected)
    weight.data.neg_()
    assert_close(module(x), -2 * expected)
    assert_close(polytap.unfreeze(module)(x), 2 * expected)


def a_reused_address_is_not_frozen(device):
    module, x = wide_layer(device)

    def new_storage_at_that_address():
        return torch.from_dlpack(module.weight.detach())

    first = polytap.freeze(new_storage_at_that_address())
    check("conv1d", x, first)
    module.weight.neg_()
    check("conv1d", x, new_storage_at_that_address())
    del first
    assert module.weight.data_ptr() not in frozen
    check("conv1d", x, new_storage_at_that_address())


def training_is_seen(device):
    """None of these updates changes the weight's version."""
    module, x = wide_layer(device)
    weight = module.weight.requires_grad_()
    optimizer = torch.optim.Adam([weight], lr=0.1, fused=True)

    def by_a_fused_step():
        weight.sum().backward()
        optimizer.step()

    def by_hand():
        weight.data -= torch.autograd.grad(weight.sum(), weight)[0]

    def with_a_gradient_from_elsewhere():
        weight.grad = torch.ones_like(weight)
        optimizer.step()

    for update in (by_a_fused_step, by_hand, with_a_gradient_from_elsewhere):
        polytap.freeze(module)(x)
        update()
        optimizer.zero_grad()
        check("conv1d", x, weight)

    weight.grad = torch.ones_like(weight)
    polytap.freeze(module)(x)
    weight.data -= weight.grad
    check("conv1d", x, weight)


SCENES = [packed_copies_are_used_and_renewed, a_reused_address_is_not_frozen, training_is_seen]


@needs_gpu
@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.usefixtures("both_allocators")
def test_on_a_gpu(scene):
    scene("cuda")


def test_on_the_stand_in_gpu(tmp_path):
    """The library takes CPU tensors for managed memory, and runs its GPU kernels on them."""
    standin, driver = build_standin(tmp_path), tmp_path / "driver.so"
    shim = Path(__file__).with_name("managed_memory.c")
    linking = f"-Wl,--no-as-needed,-rpath,{standin}", standin / "libstandin_cuda.so"
    output_of("cc", "-shared", "-o", driver, shim, *linking)
    settings = {
        "POLYTAP_LIBCUDA": driver,
        "POLYTAP_LIBNVRTC": standin / "libstandin_nvrtc.so",
        "POLYTAP_CACHE_MB": "0",
    }
    code = """
import polytap, test_frozen
polytap._jobs.device_code = lambda device: (1, 0)
for scene in test_frozen.SCENES:
    scene("cpu")
"""
    output_of(sys.executable, "-c", code, cwd=Path(__file__).parent, **settings)


def test_a_frozen_model_lets_go_of_its_memory(device):
    module, x = wide_layer(device)
    polytap.freeze(module)(x)
    address, storage = module.weight.data_ptr(), weakref.ref(module.weight.untyped_storage())
    assert address in frozen
    module.half()
    assert storage() is None
    assert address not in frozen
    assert_close(module(x.half()), reference("conv1d", x.half(), module.weight))


def test_a_weight_made_in_inference_mode(device):
    with torch.inference_mode():
        module, x = wide_layer(device)
        check("conv1d", x, polytap.freeze(module.weight))


def test_what_cannot_be_frozen():
    before = len(frozen)
    odd = [random(2, 2).to_sparse(), random(2).double(), random(0), random(2, device="meta")]
    polytap.freeze(torch.nn.ParameterList(odd))
    polytap.freeze(torch.nn.LazyConv1d(2, 3))
    assert len(frozen) == before
    with pytest.raises(TypeError, match="list"):
        polytap.freeze(odd)


@needs_gpu
@pytest.mark.parametrize("packed_first", [True, False])
@pytest.mark.usefixtures("both_allocators")
def test_cuda_graph(packed_first):
    module, x = wide_layer("cuda")
    expected = reference("conv1d", x, module.weight)
    dying = polytap.freeze(module.weight.clone())
    polytap.conv1d(x, dying)
    polytap.freeze(module)
    if packed_first:
        module(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        del dying
        output = module(x)
    polytap.unfreeze(module).weight.data.neg_()
    other = polytap.freeze(torch.zeros_like(module.weight))
    polytap.conv1d(x, other)  # its copy would take the graph's place, if that had been freed
    graph.replay()
    assert_close(output, expected if packed_first else -expected)
