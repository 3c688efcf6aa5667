import random as choice

import pytest
import torch
import torch.nn.functional as F

import polytap
from support import check, random

LAYERS = {
    "conv1d": ((2, 16, 301), (24, 16, 3), 24, {"padding": 2, "dilation": 2}),
    "conv2d": ((2, 6, 13, 17), (8, 3, 3, 2), 8, {"stride": (2, 1), "padding": (1, 2), "groups": 2}),
    "conv3d": ((2, 4, 5, 6, 7), (4, 1, 2, 3, 3), 4, {"padding": 1, "groups": 4}),
    "conv_transpose1d": ((2, 16, 37), (16, 8, 8), 8, {"stride": 4, "padding": 2}),
    "conv_transpose2d": (
        (2, 32, 9, 11),
        (32, 16, 3, 5),
        64,
        {"stride": (2, 3), "padding": (1, 2), "dilation": (2, 1), "groups": 4},
    ),
    "conv_transpose3d": (
        (1, 8, 3, 4, 5),
        (8, 6, 3, 3, 3),
        6,
        {"stride": 2, "padding": 1, "output_padding": (1, 0, 1), "dilation": 2},
    ),
}


def check_layer(name, **placement):
    input, weight, channels, options = LAYERS[name]
    tensors = [random(*sizes, **placement) for sizes in (input, weight, (channels,))]
    assert check(name, *tensors, **options).is_contiguous()


@pytest.mark.parametrize("name", LAYERS)
def test_float32(name, device):
    check_layer(name, device=device)


@pytest.mark.parametrize(
    ("name", "dtype"), [("conv1d", torch.float16), ("conv_transpose2d", torch.bfloat16)]
)
def test_16_bits(name, dtype, device):
    check_layer(name, device=device, dtype=dtype)


@pytest.mark.parametrize("seed", range(200))
def test_random_arguments_give_what_pytorch_gives(seed):
    draw = choice.Random(seed)
    rank, groups, transposed = draw.randint(1, 3), draw.randint(1, 3), draw.random() < 0.5

    def sizes(low, high):
        return tuple(draw.randint(low, high) for _ in range(rank))

    def spelling(low, high):
        each = sizes(low, high)
        return draw.choice([each, list(each), each[:1], each[0]])

    name = f"conv{'_transpose' * transposed}{rank}d"
    inputs, outputs = draw.randint(1, 4), draw.randint(1, 4)
    channels = (inputs * groups, outputs) if transposed else (outputs * groups, inputs)
    x = random(*draw.choice([(), (1,), (3,)]), inputs * groups, *sizes(1, 9))
    tensors = x, random(*channels, *sizes(1, 3)), draw.choice([None, random(outputs * groups)])
    options = [spelling(1, 3), spelling(0, 3), spelling(1, 2), groups]
    if transposed:
        options = [*options[:2], spelling(0, 1), groups, options[2]]
    try:
        getattr(F, name)(*(t if t is None else t.double() for t in tensors), *options)
    except RuntimeError:
        with pytest.raises(RuntimeError):
            getattr(polytap, name)(*tensors, *options)
    else:
        check(name, *tensors, *options)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("padding", ["same", "valid"])
@pytest.mark.parametrize("kernel", [(3, 3), (2, 4), (1, 5)])
def test_named_padding(padding, kernel):
    check("conv2d", random(2, 3, 9, 14), random(4, 3, *kernel), padding=padding, dilation=(1, 3))


def test_unbatched_input(device):
    check("conv1d", random(4, 50, device=device), random(6, 4, 3, device=device))


@pytest.mark.parametrize(
    ("name", "input", "weight"),
    [
        ("conv2d", (0, 3, 5, 5), (4, 3, 3, 3)),
        ("conv2d", (2, 0, 5, 5), (4, 0, 3, 3)),
        ("conv_transpose2d", (0, 2, 0, 5), (2, 2, 3, 3)),
    ],
)
def test_empty_tensors(name, input, weight, device):
    check(name, random(*input, device=device), random(*weight, device=device))


@pytest.mark.parametrize("last", ["input", "weight"])
def test_channels_last_goes_through(last, device):
    tensors = {
        "input": random(2, 8, 7, 9, device=device),
        "weight": random(8, 8, 3, 3, device=device),
    }
    tensors[last] = tensors[last].contiguous(memory_format=torch.channels_last)
    assert check("conv2d", *tensors.values()).stride() == (280, 1, 56, 8)


@pytest.mark.parametrize(
    ("name", "x", "weight"),
    [
        ("conv1d", random(2, 8, 4).mT, random(4, 4, 3)),
        ("conv2d", random(2, 1, 6, 6), random(4, 1, 1, 1)),
        ("conv2d", random(8, 8, 4).permute(2, 0, 1), random(4, 4, 3, 3)),
        ("conv2d", random(4, 8, 8), random(4, 3, 3, 4).permute(0, 3, 1, 2)),
        ("conv_transpose2d", random(2, 5, 5, 4).permute(0, 3, 1, 2), random(4, 3, 2, 2)),
    ],
)
def test_output_strides_are_pytorchs(name, x, weight):
    assert check(name, x, weight).stride() == getattr(F, name)(x, weight).stride()


def test_views(device):
    x = random(2, 20, 9, 4, device=device).transpose(1, 3)[..., 1:]
    weight = random(1, 4, 3, 6, device=device)[..., ::2].expand(5, -1, -1, -1)
    check("conv2d", x, weight, random(10, device=device)[::2])


def test_same_layout_at_an_unaligned_address(device):
    memory, weight = random(2 * 4 * 64 + 1, device=device), random(6, 4, 3, device=device)
    check("conv1d", memory[:-1].view(2, 4, 64), weight)
    check("conv1d", memory[1:].view(2, 4, 64), weight)


def test_lazily_negated_view():
    x = torch.randn(2, 3, 8, dtype=torch.complex64).conj().imag
    assert x.is_neg()
    check("conv1d", x, random(4, 3, 2))


def test_weight_changed_in_place_is_seen(device):
    x, weight = random(2, 4, 64, device=device), random(6, 4, 3, device=device)
    check("conv1d", x, weight)
    weight.data.uniform_(-1, 1)
    check("conv1d", x, weight)


@pytest.mark.parametrize("offset", [1, 2])
def test_tensors_mapped_from_a_file_at_an_odd_offset(offset):
    def mapped(*sizes):
        values = random(*sizes)
        memory = bytearray(offset) + values.numpy().tobytes()
        return torch.frombuffer(memory, dtype=torch.float32, offset=offset).view(sizes)

    check("conv1d", mapped(2, 4, 9), mapped(6, 4, 3), mapped(6))


def test_a_few_short_sums_that_cancel_keep_the_bound(device):
    """The bias leaves each sum an eighth of its usual size."""
    x, weight = random(1, 4, 16, device=device), random(16, 4, 16, device=device)
    sums = F.conv1d(x.double(), weight.double()).flatten()
    check("conv1d", x, weight, (sums.roll(1) / 8 - sums).float())
