"""Parameters that polytap.freeze() has frozen are a network's constants.

One compiled graph serves every module of a class, and weights are frozen and unfrozen at any time.
So each call looks its parameters up, in loops that stay in C.
"""

import weakref
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter, itemgetter
from typing import Any

from torch import Tensor

from .._frozen import FrozenWeight, discard, frozen, is_capturing
from .._layer import Sizes
from .._network.program import Program, Settings

_version_of = attrgetter("_version")


def _picker(positions: list[int]) -> Callable[[Sequence[Tensor]], Sequence[Tensor]]:
    if len(positions) > 1:  # for fewer, itemgetter gives no tuple
        return itemgetter(*positions)
    return lambda inputs: [inputs[i] for i in positions]


def _addresses_of(tensors: Sequence[Tensor]) -> list[int]:
    return [*map(Tensor.data_ptr, tensors)]


class FrozenRunners:
    def __init__(self, program: Program, parameters: list[int]) -> None:
        """`parameters` has their positions among the inputs."""
        self._program, self._parameters = program, parameters
        self._pick = _picker(parameters)
        self._on_gpu = program.device.type == "cuda"
        self._runners: dict[Hashable, FrozenRunner] = {}
        self._last: FrozenRunner | None = None

    def run(
        self, settings: Settings, inputs: Sequence[Tensor], numbers: Sizes
    ) -> list[Tensor] | None:
        """None if no parameter is frozen."""
        capturing = self._on_gpu and is_capturing()
        guess, outputs, addresses = self._last, None, []
        # If its constants have not moved, the last runner reads live memory. So it can start at
        # once, and the rest is checked while the GPU works. After a change, the call is made again.
        if guess and not capturing and guess.settings == settings:
            addresses = _addresses_of(guess.constants(inputs))
            if addresses == guess.addresses:
                outputs = guess.run(inputs, numbers)
        if len(addresses) < len(self._parameters):
            addresses = _addresses_of(self._pick(inputs))
        found = self._last = self._find(settings, inputs, addresses, capturing)
        if found is guess and outputs is not None:
            return outputs
        return found.run(inputs, numbers) if found else None

    def _find(
        self, settings: Settings, inputs: Sequence[Tensor], addresses: list[int], capturing: bool
    ) -> "FrozenRunner | None":
        weights = tuple(map(frozen.get, addresses))
        if not any(weights):
            return None
        key = settings, weights
        found = self._runners.get(key)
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
        self._last = None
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
        self.settings = settings
        self.constants = _picker(list(constants))
        self.addresses = _addresses_of(self.constants(inputs))
        self._program = program
        self._others = _picker([i for i in range(len(inputs)) if i not in constants])
        self._versioned = _picker([i for i, each in constants.items() if not each.is_inference()])
        self._stamp = self._stamp_of(inputs)
        self._captured = False
        self._runner = program.build(settings, constants)

    def run(self, inputs: Sequence[Tensor], numbers: Sizes) -> list[Tensor]:
        return self._program.run(self._runner, self._others(inputs), numbers)

    def is_fresh(self, inputs: Sequence[Tensor]) -> bool:
        return bool(self._stamp_of(inputs) == self._stamp)

    def _stamp_of(self, inputs: Sequence[Tensor]) -> Any:
        """A change in place gives a new version, and an address may pass to another storage."""
        storages = map(Tensor.untyped_storage, self.constants(inputs))
        return [*map(id, storages), *map(_version_of, self._versioned(inputs))]

    def outlast_unfreezing(self, inputs: Sequence[Tensor]) -> None:
        """The caller's CUDA graph will read the packed weights for as long as the parameters."""
        if not self._captured and (constants := self.constants(inputs)):
            self._captured = True
            storage = constants[0].untyped_storage()
            weakref.finalize(storage, discard, self._runner).atexit = False
