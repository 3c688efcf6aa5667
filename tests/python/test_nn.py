import copy
import pickle

import pytest
import torch

import polytap
from support import assert_close, exact, random


def check_module(name, input, *arguments, device="cpu", call=None, **options):
    theirs = getattr(torch.nn, name)(*arguments, **options)
    ours = getattr(polytap.nn, name)(*arguments, **options, device=device)
    assert isinstance(ours, type(theirs))
    ours.load_state_dict(theirs.state_dict())
    x, call = random(*input, device=device), call or {}
    assert_close(ours(x, **call), theirs.double()(exact(x), **call))


@pytest.mark.parametrize("name", polytap.nn.__all__)
def test_each_module(name):
    sizes = [7] * int(name[-2])
    check_module(name, (2, 4, *sizes), 4, 6, 3, stride=2, padding=1, dilation=2, groups=2)
    check_module(name, (4, *sizes), 4, 6, 2, bias=False)


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
def test_padding_modes(mode, device):
    options = {"padding": "same", "padding_mode": mode, "device": device}
    check_module("Conv2d", (2, 3, 6, 9), 3, 4, (3, 4), **options)


@pytest.mark.parametrize(("mode", "padding"), [("reflect", 4), ("circular", 5)])
def test_padding_wider_than_its_mode_allows(mode, padding):
    for library in (torch, polytap):
        with pytest.raises(RuntimeError):
            library.nn.Conv1d(2, 2, 3, padding=padding, padding_mode=mode)(random(1, 2, 4))


@pytest.mark.parametrize("size", [(11, 17), [12, 19], torch.Size((2, 4, 12, 18))])
def test_output_size(size):
    call = {"output_size": size}
    check_module("ConvTranspose2d", (2, 3, 5, 6), 3, 4, (3, 2), stride=(2, 3), call=call)


def test_output_size_out_of_reach():
    with pytest.raises(ValueError, match="13"):
        polytap.nn.ConvTranspose1d(2, 2, 3, stride=2)(random(1, 2, 5), output_size=[13])


@pytest.mark.parametrize("padding", ["same", "valid"])
def test_a_transposed_module_names_the_padding_it_refuses(padding):
    with pytest.raises(TypeError, match=f"not '{padding}'"):
        polytap.nn.ConvTranspose2d(2, 2, 3, padding=padding)(random(1, 2, 5, 5))


def test_copies_and_pickles():
    module, x = polytap.nn.ConvTranspose1d(3, 4, 4, stride=2), random(2, 3, 9)
    for twin in (copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert type(twin) is polytap.nn.ConvTranspose1d
        assert torch.equal(twin(x), module(x))


def test_weight_norm():
    module = torch.nn.utils.parametrizations.weight_norm(polytap.nn.Conv1d(3, 4, 3))
    module.parametrizations.weight.original0.data.uniform_(-2, 2)
    x = random(2, 3, 9)
    assert_close(module(x), torch.conv1d(exact(x), exact(module.weight), exact(module.bias)))
