"""Compares outputs element by element, a piece at a time, so that it takes little memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

_PIECE = 2**23


@dataclass
class Comparison:
    """An element's error is |got - expected| / (|expected| + the rms of all that is expected)."""

    error: float = 0.0
    compared: int = 0
    wrong: int = 0
    nans: int = 0
    undefined: int = 0  # the reference is NaN there, so nothing can be said
    worst: dict[str, Any] = field(default_factory=dict)

    def describe(self) -> str:
        if not self.wrong:
            return f"largest error {self.error:.1e}"
        worst = self.worst
        nans = f" ({self.nans:,} NaN)" if self.nans else ""
        output = f"output {worst['output']} at " if worst["output"] else ""
        return (
            f"{self.wrong:,} of {self.compared:,} elements are wrong{nans}; the worst, {output}"
            f"{worst['index']}, is {float(worst['got']):.8g} for {float(worst['expected']):.8g} "
            f"(error {self.error:.1e})"
        )


def compare(outputs: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float) -> Comparison:
    result = Comparison()
    for position, (output, reference) in enumerate(zip(outputs, expected, strict=True)):
        if not reference.numel():
            continue
        pieces = output.reshape(-1).split(_PIECE), reference.reshape(-1).split(_PIECE)
        scale = rms(reference)
        for number, (got, wanted) in enumerate(zip(*pieces, strict=True)):
            errors = _errors(got, wanted, scale)
            undefined = wanted.isnan()
            errors.masked_fill_(undefined, 0)
            left_out, error = int(undefined.count_nonzero()), float(errors.max())
            result.undefined += left_out
            result.compared += len(errors) - left_out
            if error > tolerance:
                result.wrong += int((errors > tolerance).count_nonzero())
                result.nans += int((got.isnan() & ~undefined).count_nonzero())
            if error > result.error:
                at = int(errors.argmax())
                result.error = error
                result.worst = {
                    "output": position,
                    "index": _unravel(number * _PIECE + at, reference.shape),
                    "got": _for_json(got[at].item()),
                    "expected": _for_json(wanted[at].item()),
                    "error": _for_json(error),
                }
    return result


def rms(tensor: Tensor) -> float:
    """The root mean square, with zero for whatever is not finite."""
    pieces = tensor.reshape(-1).split(_PIECE)
    squares = sum(_widened(p).abs().nan_to_num_(0, 0, 0).square_().sum() for p in pieces)
    return math.sqrt(float(squares) / max(tensor.numel(), 1))


def identical(first: Tensor, second: Tensor) -> bool:
    return torch.equal(first, second) or (
        first.shape == second.shape
        and bool(((first == second) | (first.isnan() & second.isnan())).all())
    )


def _errors(got: Tensor, wanted: Tensor, scale: float) -> Tensor:
    if not (wanted.is_floating_point() or wanted.is_complex()):
        return torch.where(got == wanted, 0.0, math.inf)
    got, wanted = _widened(got), _widened(wanted)
    errors = (got - wanted).abs().div_(wanted.abs().add_(scale))
    return errors.nan_to_num_(math.inf, math.inf).masked_fill_(got == wanted, 0)


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def _unravel(offset: int, sizes: Sequence[int]) -> list[int]:
    return [offset // math.prod(sizes[axis + 1 :]) % size for axis, size in enumerate(sizes)]


def _for_json(value: complex) -> float | str:
    """JSON has no NaN or infinity. A complex value is shown by its magnitude."""
    real = abs(value) if isinstance(value, complex) else value
    return real if math.isfinite(real) else str(real)
