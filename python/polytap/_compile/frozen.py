"""Parameters that polytap.freeze() has frozen are a network's constants.

One compiled graph serves every module of a class, and weights are frozen and unfrozen at any time.
So each call looks its parameters up, in loops that stay in C.
"""

import weakref
from collections.abc import Hashable, Sequence
from operator import attrgetter
from typing import Any

from torch import Tensor

from .._frozen import FrozenWeight, discard, frozen, is_capturing
from .._network.program import Program, Settings

_version_of = attrgetter("_version")


class FrozenRunners:
    def __init__(self, program: Program, parameters: list[int]) -> None:
        """`parameters` has their positions among the inputs."""
        self._program, self._parameters = program, parameters
        self._runners: dict[Hashable, FrozenRunner] = {}

    def find(self, settings: Settings, inputs: Sequence[Tensor]) -> "FrozenRunner | None":
        parameters = map(inputs.__getitem__, self._parameters)
        weights = tuple(map(frozen.get, map(Tensor.data_ptr, parameters)))
        if not any(weights):
            return None
        key = settings, weights
        found = self._runners.get(key)
        capturing = self._program.device.type == "cuda" and is_capturing()
        if found and found.is_fresh(inputs):
            if capturing:
                found.outlast_unfreezing(inputs)
            return found
        if capturing:  # then nothing can be packed
            return None
        self._runners.pop(key, None)
        constants = {
            i: inputs[i]
            for i, weight in zip(self._parameters, weights, strict=True)
            if weight and weight.is_trusted(inputs[i])
        }
        found = self._runners[key] = FrozenRunner(self._program, settings, constants, inputs)
        for weight in filter(None, weights):
            weight.dependents.add(self)
        return found

    def forget(self, weight: FrozenWeight) -> None:
        for key in [key for key in list(self._runners) if weight in key[1]]:  # type: ignore[index]
            discard(self._runners.pop(key, None))


class FrozenRunner:
    def __init__(
        self,
        program: Program,
        settings: Settings,
        constants: dict[int, Tensor],
        inputs: Sequence[Tensor],
    ) -> None:
        self.others = [i for i in range(len(inputs)) if i not in constants]
        self._constants = list(constants)
        self._versioned = [i for i, each in constants.items() if not each.is_inference()]
        self._stamp = self._stamp_of(inputs)
        self._captured = False
        self.runner = program.build(settings, constants)

    def is_fresh(self, inputs: Sequence[Tensor]) -> bool:
        return bool(self._stamp_of(inputs) == self._stamp)

    def _stamp_of(self, inputs: Sequence[Tensor]) -> Any:
        """A change in place gives a new version, and an address may pass to another storage."""
        storages = map(Tensor.untyped_storage, map(inputs.__getitem__, self._constants))
        return [*map(id, storages), *map(_version_of, map(inputs.__getitem__, self._versioned))]

    def outlast_unfreezing(self, inputs: Sequence[Tensor]) -> None:
        """The caller's CUDA graph will read the packed weights for as long as the parameters."""
        if self._constants and not self._captured:
            self._captured = True
            storage = inputs[self._constants[0]].untyped_storage()
            weakref.finalize(storage, discard, self.runner).atexit = False
