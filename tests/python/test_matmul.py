import pytest
import torch

from support import check, random


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_small_inner_size(dtype, device):
    a, b = (random(*sizes, device=device, dtype=dtype) for sizes in [(130, 32), (32, 203)])
    assert check("matmul", a, b).is_contiguous()


def test_batches_of_views(device):
    check(
        "matmul", random(2, 1, 8, 33, device=device).mT, random(3, 8, 40, device=device)[..., ::2]
    )


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((5,), (5,)),
        ((5,), (5, 3)),
        ((4, 5), (5,)),
        ((5,), (2, 3, 5, 4)),
        ((2, 3, 4, 5), (5,)),
        ((1, 1), (1, 1)),
        ((3, 4, 5), (5, 6)),
        ((4, 5), (3, 5, 6)),
        ((2, 1, 4, 5), (3, 5, 6)),
        ((2, 3, 2, 4, 5), (2, 3, 2, 5, 6)),
        ((2, 1, 3, 4, 5), (4, 1, 5, 6)),
        ((2, 1, 2, 1, 2, 1, 2, 3, 4), (2, 1, 2, 4, 5)),
        ((2, 1, 2, 1, 2, 1, 2, 3, 4), (4,)),
        ((4,), (2, 1, 2, 1, 2, 1, 2, 4, 3)),
        ((0, 4, 5), (5, 6)),
        ((0, 5), (5, 6)),
    ],
)
def test_broadcasting(a, b):
    assert check("matmul", random(*a), random(*b)).is_contiguous()


def test_batch_axes_that_do_not_merge():
    check("matmul", random(2, 3, 4, 5, 6).permute(2, 1, 0, 3, 4), random(6, 7))
    check("matmul", random(6), random(2, 3, 4, 6, 5).permute(2, 1, 0, 3, 4))


def test_inner_size_of_zero_gives_zeros(device):
    assert not check("matmul", random(3, 0, device=device), random(0, 4, device=device)).any()
