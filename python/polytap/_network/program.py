"""Runs a translation. The extension keeps the jobs, and a call at known sizes runs no more Python
than Program.run()."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .. import _C
from .._jobs import DTYPES, Signature, device_code
from .._launch import HOOKS, math_of, needs_copy
from .._layer import Sizes
from .graph import add_entry
from .nodes import Kind, Node, Role, Source
from .sizes import as_function, symbols_in
from .translate import Translation

Settings = tuple[str, str, int]  # the precision of convolutions and of matmuls, and the threads


class Program:
    def __init__(self, translation: Translation, symbols: Sequence[Any] | None = None) -> None:
        """A run is given a number for each of `symbols`: by default, for each that it needs."""
        graph, results = translation.graph, translation.results
        self.device = translation.device
        self._gpu = self.device.index if self.device.type == "cuda" else None
        self._entries = graph.entries
        self._outputs = [value.index for value in translation.outputs]
        self._output_types = tuple(tensor.dtype for tensor in results)
        layouts = [(*_layout(tensor), DTYPES[tensor.dtype], 0) for tensor in results]
        if symbols is None:
            sizes = [size for layout in layouts for size in (*layout[0], *layout[1])]
            symbols = symbols_in([*graph.symbols, *sizes])
        self.symbols = symbols
        wanted = [... if i in translation.in_any_layout else each for i, each in enumerate(layouts)]
        self.measure = as_function(symbols, ([*graph.symbols], wanted))

    def settings(self) -> Settings:
        """PyTorch compiles nothing anew when these change, so each call asks."""
        if self._gpu is None:
            return HOOKS.cpu_conv_precision(), HOOKS.cpu_matmul_precision(), HOOKS.cpu_threads()
        return HOOKS.gpu_conv_precision(), HOOKS.gpu_matmul_precision(), 0

    def build(self, settings: Settings, constants: Mapping[int, Tensor]) -> "_C.Runner":
        """The constants take the places of the sources at those positions, and must outlast the
        runner. A run is given the other sources."""
        network = self.finish(settings, constants)
        reader = HOOKS.dlpack_exchange, HOOKS.plain_types, HOOKS.is_negated
        return _C.new_runner(
            network, self._output_types, torch.uint8, self.measure, reader, _read_slowly
        )

    def finish(self, settings: Settings, constants: Mapping[int, Tensor]) -> "_C.Network":
        """The library's network, which build() makes its runner from."""
        conv, matmul, threads = settings
        network = _C.new_network(device_code(self.device), threads)
        values: list[int] = []
        position = 0
        for entry in self._entries:
            if isinstance(entry, Node):
                entry = entry._replace(math=math_of(matmul if entry.kind == Kind.MATMUL else conv))
            if isinstance(entry, Source) and position in constants:
                described = _describe(constants[position])
                values.append(_C.add_tensor(network, Role.BORROWED, entry.name, described))
            else:
                values.append(add_entry(network, entry, values)[0])
            position += isinstance(entry, Source)
        if constants and self._gpu is not None:
            torch.cuda.synchronize(self._gpu)  # the library reads them on a stream of its own
        _C.finish_network(network, tuple(values[index] for index in self._outputs))
        return network

    def run(self, runner: "_C.Runner", inputs: Sequence[Tensor], numbers: Sizes) -> list[Tensor]:
        gpu = self._gpu
        # The quick allocators know only the current device, and do not fill new tensors.
        if HOOKS.is_deterministic() or (gpu is not None and gpu != HOOKS.gpu_current()):
            empty: Any = partial(_empty, self.device)
        else:
            empty = HOOKS.cpu_empty if gpu is None else HOOKS.gpu_empty
        stream = 0 if gpu is None else HOOKS.gpu_stream(gpu)
        return _C.run_network(runner, inputs, numbers, empty, stream)


def _layout(tensor: Tensor) -> tuple[Any, Any]:
    return tuple(tensor.shape), tensor.stride()


def _empty(device: torch.device, sizes: Sizes, strides: Sizes, dtype: torch.dtype) -> Tensor:
    return torch.empty_strided(sizes, strides, dtype=dtype, device=device)


def _describe(tensor: Tensor) -> tuple[Sizes, Sizes, int, int]:
    sizes, strides = _layout(tensor)
    return sizes or (1,), strides or (1,), DTYPES[tensor.dtype], tensor.data_ptr()


def _read_slowly(input: Tensor | Signature) -> tuple[Any, object]:
    """For an input that the extension cannot read itself. A signature serves to prepare a job."""
    if isinstance(input, Signature):
        return (input.sizes, input.strides, DTYPES[input.dtype], input.misalignment), None
    tensor = input.clone() if needs_copy(input) else input
    return _describe(tensor), tensor
