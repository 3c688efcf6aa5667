"""Times one step of a stream beside its peers, after checking all against the whole signal.

    python bench/streams.py mimi --slots 32
    OMP_NUM_THREADS=1 python bench/streams.py mimi --device cpu

Mimi's peer keeps its history by hand. HiFi-GAN's decodes overlapping windows. Each is timed eagerly
and under Inductor, and on a GPU is replayed from a CUDA graph; polytap gets no graph of ours.
"""

import argparse
import copy
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import polytap
import zoo
from meters import captured, median_milliseconds

Step = Callable[[Tensor], Tensor]

_FRAMES = {"mimi": 2, "hifigan": 8}  # in a step
_CHECKED_STEPS = 6


class KeptInput(nn.Module):
    """A causal convolution that keeps the end of its input."""

    past: Tensor

    def __init__(self, conv: nn.Conv1d, slots: int) -> None:
        super().__init__()
        self.conv = conv
        kept = (conv.kernel_size[0] - 1) * conv.dilation[0]
        self.register_buffer("past", conv.weight.new_zeros(slots, conv.in_channels, kept))

    def forward(self, x: Tensor) -> Tensor:
        if self.past.shape[-1]:
            x = torch.cat([self.past, x], -1)
            self.past.copy_(x[..., -self.past.shape[-1] :])
        y: Tensor = self.conv(x)
        return y


class OverlapAdd(nn.Module):
    """A causal transposed convolution that keeps its unfinished outputs."""

    past: Tensor

    def __init__(self, conv: Any, slots: int) -> None:
        super().__init__()
        self.conv = conv
        kept = conv.kernel_size[0] - conv.stride[0]
        self.register_buffer("past", conv.weight.new_zeros(slots, conv.out_channels, kept))

    def forward(self, x: Tensor) -> Tensor:
        kept = self.past.shape[-1]
        y = F.conv_transpose1d(x, self.conv.weight, None, self.conv.stride)
        done = y[..., :-kept] + F.pad(self.past, (0, y.shape[-1] - 2 * kept))
        self.past.copy_(y[..., -kept:])
        biased: Tensor = done + self.conv.bias[:, None]
        return biased


def by_hand(mimi: nn.Module, slots: int) -> nn.Module:
    kinds = {"MimiConv1d": KeptInput, "MimiConvTranspose1d": OverlapAdd}
    mimi = copy.deepcopy(mimi)
    for parent in list(mimi.modules()):
        for name, child in list(parent.named_children()):
            if kind := kinds.get(type(child).__name__):
                setattr(parent, name, kind(child.conv, slots))
    return mimi


class Windows(nn.Module):
    """Decodes each chunk with `context` frames on either side, and so is that many late."""

    past: Tensor

    def __init__(self, model: nn.Module, chunk: Tensor, context: int, ratio: int) -> None:
        super().__init__()
        self.model, self.margin = model, context * ratio
        self.register_buffer("past", chunk.new_zeros(len(chunk), 2 * context, chunk.shape[2]))

    def forward(self, x: Tensor) -> Tensor:
        x = torch.cat([self.past, x], 1)
        self.past.copy_(x[:, -self.past.shape[1] :])
        y: Tensor = self.model(x)[:, self.margin : -self.margin]
        return y


class Replayed:
    """A step as a CUDA graph."""

    def __init__(self, step: Step, chunk: Tensor) -> None:
        self.step = step  # the graph reads its weights and its history, but does not keep them
        self.input = chunk.clone()
        for _ in range(3):
            step(self.input)
        self.graph, self.output = captured(lambda: step(self.input))

    def __call__(self, x: Tensor) -> Tensor:
        self.input.copy_(x)
        self.graph.replay()
        return self.output


def error(step: Step, chunks: tuple[Tensor, ...], delay: int, whole: Tensor) -> float:
    """Over the second half of what the steps give, by when whatever came before has faded."""
    y = torch.cat([step(chunk).to(torch.float32, copy=True) for chunk in chunks], -1)[..., delay:]
    half = y.shape[-1] // 2
    wanted = whole[..., half : y.shape[-1]]
    return float((y[..., half:] - wanted).norm() / wanted.norm())


@torch.no_grad()
def compare(name: str, slots: int, device: torch.device, peers: list[str], small: bool) -> None:
    dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
    axis, frames = 1 if name == "hifigan" else 2, _FRAMES[name]
    entry = zoo.MODELS[name]
    sizes = [slots, *(entry.small_sizes if small else entry.sizes)[1:]]
    sizes[axis] = 2 * _CHECKED_STEPS * frames
    model, x = (each.to(device) for each in zoo.draw(name, small, tuple(sizes)))
    assert isinstance(model, nn.Module)
    assert isinstance(x, Tensor)
    zoo.keep_signals_alive(model, x)
    model, x = model.to(dtype), x.to(dtype)
    whole = copy.deepcopy(model).double()(x[:1].double())
    chunks = tuple(each.contiguous() for each in x.split(frames, axis))

    def report(way: str, step: Step, delay: int) -> float:
        found = error(lambda chunk: step(chunk)[:1], chunks, delay, whole)
        if not found < (3e-2 if dtype == torch.bfloat16 else 1e-4):
            raise SystemExit(f"{way} is wrong: its relative error is {found:.2g}")
        time = median_milliseconds(lambda: step(chunks[0]), device, 20)
        print(f"{name}, {slots} slots, {way}: {time:.3f} ms a step, error {found:.1e}", flush=True)
        return time

    stream = polytap.trace(model, x).stream(slots, time_axis=axis)
    ours, times = report("polytap", stream, stream.delay), []
    context = math.ceil(stream.delay / stream.ratio)
    torch.backends.cudnn.benchmark = True
    for way in peers:
        step: Step = (
            Windows(model, chunks[0], context, stream.ratio) if context else by_hand(model, slots)
        )
        if way == "inductor":
            step = torch.compile(step, fullgraph=True, dynamic=False)
        if device.type == "cuda":
            step = Replayed(step, chunks[0])
        times.append(report(way, step, context * stream.ratio))
    if times:
        print(f"{name}, {slots} slots: {min(times) / ours:.2f} times the best peer")


def main(arguments: list[str] | None = None) -> None:
    ways = ["eager", "inductor"]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", choices=list(_FRAMES))
    parser.add_argument("--slots", type=int, default=1)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--peers", nargs="*", choices=ways, default=ways)
    parser.add_argument("--small", action="store_true", help="with few channels, as a quick check")
    given = parser.parse_args(arguments)
    compare(given.model, given.slots, given.device, given.peers, given.small)


if __name__ == "__main__":
    main()
