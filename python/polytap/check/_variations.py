"""Other inputs and parameters than the problem's own."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import Module

from ._compare import rms
from ._reference import State


def varied(inputs: Sequence[Tensor], *, signed: bool, scale: float = 1) -> list[Tensor]:
    """Each number times a random factor. Zeros stay, so a triangular matrix still is one."""
    if not any(tensor.is_floating_point() for tensor in inputs):
        # Indices stay in range.
        return [tensor.roll(int(torch.randint(1, max(tensor.numel(), 2), ()))) for tensor in inputs]

    def vary(tensor: Tensor) -> Tensor:
        factors = torch.empty_like(tensor).uniform_(-1 if signed else 0.25, 1)
        return factors.mul_(scale).mul_(tensor)

    return [vary(tensor) if tensor.is_floating_point() else tensor.clone() for tensor in inputs]


def patched(inputs: Sequence[Tensor], others: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    """Copies of the inputs in which one run of elements comes from the others.

    A short run slips between a kernel's samples of its input, and a long one shows in any output.
    Each starts at an odd place away from the ends and the middle, where samples are seldom taken.
    """

    def patch(tensor: Tensor, other: Tensor, place: float, share: float) -> Tensor:
        start = min(int(place * tensor.numel()) | 1, tensor.numel() - 1)
        chosen = torch.zeros(tensor.shape, dtype=torch.bool, device=tensor.device)
        chosen.view(-1)[start : start + 1 + int(share * tensor.numel())] = True
        return torch.empty_like(tensor).copy_(torch.where(chosen, other, tensor))

    for place, share in ((0.62, 0), (0.29, 1 / 512), (0.79, 1 / 16)):
        yield [patch(*pair, place, share) for pair in zip(inputs, others, strict=True)]


def resized(inputs: Sequence[Tensor], axis: int) -> Iterator[list[Tensor]]:
    """Guesses at valid inputs of another size along the first axis (0) or the last (-1)."""
    sizes = {i: x.shape[axis] for i, x in enumerate(inputs) if x.dim() > -axis and x.numel()}
    guesses = []
    for leader, size in sizes.items():
        guesses += [tuple(i for i in sizes if sizes[i] == size), (leader,)]
    for chosen in dict.fromkeys(guesses):
        size = sizes[chosen[0]]
        other = size // 2 | 1 if size > 3 else size + 1
        kept = torch.arange(other, device=inputs[0].device) % size
        yield [x.index_select(axis, kept) if i in chosen else x for i, x in enumerate(inputs)]


def randomised(model: Module, state: State) -> State:
    """Signed parameters of their usual size. Of the buffers, only running statistics change."""
    changed = dict(state)
    fresh: dict[int, Tensor] = {}  # tied parameters get one value
    for name, value in model.state_dict(keep_vars=True).items():
        is_statistic = name.endswith(("running_mean", "running_var"))
        if value.is_floating_point() and (isinstance(value, torch.nn.Parameter) or is_statistic):
            noise = torch.randn_like(state[name]) * (rms(state[name]) or 0.5)
            noise = noise.abs() + 0.25 if name.endswith("running_var") else noise
            changed[name] = fresh.setdefault(id(value), noise)
    return changed


def counterparts(state: State, theirs: State) -> dict[str, str]:
    """The candidate's name for each tensor: the same, or that of the first with the same values."""

    def fits(name: str, other: str) -> bool:
        return state[name].squeeze().shape == theirs[other].squeeze().shape

    names = {name: name for name in state if name in theirs and fits(name, name)}
    for name, value in state.items():
        for other in theirs:
            is_free = name not in names and other not in names.values()
            if is_free and fits(name, other) and (value.flatten() == theirs[other].flatten()).all():
                names[name] = other
    return names
