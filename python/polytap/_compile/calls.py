"""A region as it runs: torch.ops.polytap.network to Inductor, which passes the call's name."""

import itertools
import weakref
import zlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from .. import _C
from .._frozen import frozen
from .._jobs import Signature
from .._layer import Sizes
from .._network.nodes import Role, Source
from .._network.program import Program, Settings
from .._network.sizes import hint
from .._network.translate import Translation, value_of
from .._operator import EXACT_STRIDES
from .frozen import FrozenRunners

# Keys of a node's meta: the library may choose its result's strides; and those that it has chosen.
ANY_LAYOUT, REAL_STRIDES = "polytap_any_layout", "polytap_strides"

_calls: weakref.WeakValueDictionary[str, "Call"] = weakref.WeakValueDictionary()
_serial_numbers = itertools.count()


class Call:
    def __init__(self, translation: Translation) -> None:
        self.program = Program(translation)
        self.results = translation.results
        # Inductor's cache knows the call by its name, and its code holds the results' layouts.
        layouts = [(tuple(each.shape), each.stride(), each.dtype) for each in self.results]
        self.name = f"{next(_serial_numbers)} {zlib.crc32(str(layouts).encode()):08x}"
        self._signatures = [_signature(node) for node in translation.sources]
        self._runners: dict[Settings, _C.Runner] = {}
        sources = [entry for entry in translation.graph.entries if isinstance(entry, Source)]
        parameters = [i for i, source in enumerate(sources) if source.role == Role.PARAMETER]
        self._frozen = FrozenRunners(self.program, parameters)
        _calls[self.name] = self

    def run(self, inputs: Sequence[Tensor], numbers: Sequence[int]) -> list[Tensor]:
        settings = self.program.settings()
        if frozen and (outputs := self._frozen.run(settings, inputs, (*numbers,))):
            return outputs
        runner = self._runners.get(settings) or self._build(settings)
        return self.program.run(runner, inputs, (*numbers,))

    def prepare(self, settings: Settings, numbers: Sizes) -> str:
        """Compiles the kernels of the first call, and returns their explanation."""
        return _C.explain_network(self._build(settings), self._signatures, numbers)

    def _build(self, settings: Settings) -> "_C.Runner":
        return self._runners.setdefault(settings, self.program.build(settings, {}))


def _signature(node: Node) -> Signature:
    tensor = value_of(node)
    sizes, strides = (tuple(map(hint, each)) for each in (tensor.shape, tensor.stride()))
    misalignment = (hint(tensor.storage_offset()) or 0) * tensor.element_size() & 15
    return Signature(
        sizes, node.meta.get(REAL_STRIDES, strides), tensor.dtype, tensor.device, misalignment
    )


def _run(inputs: list[Tensor], numbers: list[int], name: str) -> list[Tensor]:
    return _calls[name].run(inputs, numbers)


def _fake(inputs: list[Tensor], numbers: list[Any], name: str) -> list[Tensor]:
    return [
        torch.empty_strided(each.shape, each.stride(), dtype=each.dtype, device=each.device)
        for each in _calls[name].results
    ]


_library = torch.library.Library("polytap", "FRAGMENT")
_library.define(
    "network(Tensor[] inputs, SymInt[] numbers, str name) -> Tensor[]",
    tags=[EXACT_STRIDES],  # any would do, but the kernels were compiled for these
)
_library.impl("network", _run, "CompositeExplicitAutograd")
torch.library.register_fake("polytap::network", _fake, lib=_library)
NETWORK = torch.ops.polytap.network.default
