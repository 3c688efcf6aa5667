"""Some models work out their padding in tensors of one element, from the input's length.

That is done on real values, and remembered. The trace then holds for any sizes for which the same
arithmetic gives the model the same answers.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from .._network.sizes import SYMBOLIC, as_function


class _Result(NamedTuple):
    step: int


class _Size(NamedTuple):
    position: int


class Arithmetic:
    def __init__(self) -> None:
        self._steps: list[tuple[Any, list[Any], Any]] = []  # operator, leaves, their structure
        self._sizes: list[Any] = []
        self._results: dict[Tensor, _Result] = {}
        self._answers: dict[_Result, Any] = {}

    def has(self, leaf: Any) -> bool:
        """Whether it depends on the inputs' sizes."""
        return isinstance(leaf, SYMBOLIC) or (isinstance(leaf, Tensor) and leaf in self._results)

    def note(self, operator: Any, arguments: Any, result: Tensor) -> None:
        leaves, structure = tree_flatten(arguments)
        self._results[result] = _Result(len(self._steps))
        self._steps.append((operator, [*map(self._remember, leaves)], structure))

    def rely_on(self, tensor: Tensor) -> None:
        if tensor in self._results:
            self._answers[self._results[tensor]] = tensor.item()

    def _remember(self, leaf: Any) -> Any:
        if isinstance(leaf, SYMBOLIC):
            self._sizes.append(leaf)
            return _Size(len(self._sizes) - 1)
        if isinstance(leaf, Tensor):
            return self._results[leaf] if leaf in self._results else leaf.to("cpu", copy=True)
        return torch.device("cpu") if isinstance(leaf, torch.device) else leaf

    def as_test(self, symbols: Sequence[Any]) -> Callable[..., bool]:
        """A function of the symbols: whether the answers are the same."""
        if not self._sizes:
            return lambda *_: True
        measure = as_function(symbols, self._sizes)
        steps, answers = self._steps if self._answers else [], self._answers

        def agrees(*numbers: int) -> bool:
            results: list[Tensor] = []
            known = {_Size: measure(*numbers), _Result: results}
            for operator, leaves, structure in steps:
                given = [known[type(x)][x[0]] if type(x) in known else x for x in leaves]
                arguments, keywords = tree_unflatten(given, structure)
                results.append(operator(*arguments, **keywords))
            return all(results[step].item() == answer for (step,), answer in answers.items())

        return agrees
