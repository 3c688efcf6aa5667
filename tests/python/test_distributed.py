"""Training on two processes, against one process that has the whole batch in float64."""

import copy

import pytest
import torch
import torch.distributed as dist
import torch.distributed.fsdp
from torch import nn

import polytap
from support import GRADIENT_BOUND, assert_close, exact, random


def replicated(model):
    return nn.parallel.DistributedDataParallel(model)


def sharded(model):
    """FSDP2 frees a weight's memory after each use and refills it, leaving `_version` alone."""
    mesh = dist.device_mesh.init_device_mesh("cpu", (2,))
    for part in (*model, model):
        dist.fsdp.fully_shard(part, mesh=mesh)
    return model


def whole(tensor):
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


def train(rank, store, distribute, compiling):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Sequential(nn.Conv1d(3, 40, 3, 2), nn.Tanh()),
        nn.Sequential(nn.ConvTranspose1d(40, 32, 4, 2), nn.SiLU()),
    )
    alone, x = copy.deepcopy(model).double(), random(2, 4, 3, 20)
    if compiling:
        model = nn.Sequential(*(torch.compile(part, backend="polytap") for part in model))
    else:
        polytap.accelerate(model)
    parallel = distribute(model)
    optimizers = [torch.optim.SGD(each.parameters(), lr=0.5) for each in (model, alone)]
    for _ in range(3):
        with torch.profiler.profile() as profile:
            output = parallel(x[rank])
        output.square().mean().backward()
        alone(exact(x).flatten(0, 1)).square().mean().backward()
        for ours, theirs in zip(model.parameters(), alone.parameters(), strict=True):
            assert_close(whole(ours.grad), theirs.grad, GRADIENT_BOUND)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    # Only the last step's, since compiling calls ATen's convolution on fake tensors.
    names = {event.name for event in profile.events()}
    assert names
    assert "aten::convolution" not in names
    dist.destroy_process_group()


@pytest.mark.parametrize("compiling", [False, True], ids=["accelerated", "compiled"])
@pytest.mark.parametrize("distribute", [replicated, sharded])
def test_gradients_over_three_steps(distribute, compiling, tmp_path, monkeypatch):
    if distribute is sharded and not hasattr(dist.fsdp, "fully_shard"):
        pytest.skip("FSDP2 came with PyTorch 2.6")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(train, (tmp_path / "store", distribute, compiling), nprocs=2)
