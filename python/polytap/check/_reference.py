"""A problem's model and inputs, and its answers in the best precision that memory allows."""

import contextlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from ._compare import compare, identical

State = dict[str, Tensor]

_SEED = 42
# What a float64 pass may need, in multiples of the largest float32 tensor. On a CPU, float64
# convolutions unfold their input, and running out is not an exception.
_MEMORY_FACTORS = {"cuda": 8, "cpu": 32}


def pick_device(name: str | None) -> torch.device:
    device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    if device.type == "cpu":
        return torch.device("cpu")
    if device.type != "cuda":
        raise ValueError("it is neither cpu nor cuda")
    index = device.index or 0
    if index >= torch.cuda.device_count():
        raise ValueError(f"PyTorch sees {torch.cuda.device_count()} GPUs")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        torch.cuda.empty_cache()
        return int(torch.cuda.mem_get_info(device)[0])
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file, pattern, unit in (
        ("/proc/meminfo", r"MemAvailable: *(\d+)", 1024),
        ("/sys/fs/cgroup/memory.max", r"(\d+)", 1),
    ):
        with contextlib.suppress(OSError):
            limits += [int(size) * unit for size in re.findall(pattern, Path(file).read_text())]
    return min(limits)


def copies(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor.clone() for tensor in tensors]


class Reference:
    """Inputs and outputs are flat lists of tensors here, however the model nests them."""

    def __init__(self, problem: ModuleType, device: torch.device, tolerance: float) -> None:
        for name in ("Model", "get_inputs", "get_init_inputs"):
            if not hasattr(problem, name):
                raise ValueError(f"it defines no {name}")
        self.problem, self.device, self.tolerance = problem, device, tolerance
        self._leaves, self._nesting = tree_flatten(list(self._own_inputs()))
        self.inputs = [leaf.detach().to(device) for leaf in self._leaves if torch.is_tensor(leaf)]
        self.is_random = False
        self.model = self.build(problem.Model)
        self.state = {name: value.clone() for name, value in self.model.state_dict().items()}

        with _LargestTensor() as largest:
            outputs = self.call(self.model, copies(self.inputs))
        if compare(self.plain(self.inputs, self.state), outputs, tolerance).wrong:
            self.is_random = True
            self.model.eval()
            outputs = self.plain(self.inputs, self.state)
        itself = compare(self.plain(self.inputs, self.state), outputs, tolerance)
        if itself.wrong:
            raise ValueError("its model gives another output on each call")
        if not itself.compared:
            raise ValueError("its model returns no tensor with a number in it")
        self.dtypes = [output.dtype for output in outputs]

        # Of the inputs, those that are cut into slices, and the samples in a slice.
        self._sliced: list[int] = []
        self._samples = 0
        self._precise: Module | None = self.build(problem.Model).double()
        needed = _MEMORY_FACTORS[device.type] * largest.bytes
        self.method = self._choose_method(outputs, free_bytes(device) / max(needed, 1))

    def build(self, model_class: Callable[..., Module]) -> Module:
        """From the same seed each time, as KernelBench does."""
        torch.manual_seed(_SEED)
        arguments = self.problem.get_init_inputs()
        torch.manual_seed(_SEED)
        model = model_class(*arguments).to(self.device)
        return model.eval() if self.is_random else model

    def arguments(self, inputs: Sequence[Tensor]) -> list[Any]:
        remaining = iter(inputs)
        leaves = [next(remaining) if torch.is_tensor(leaf) else leaf for leaf in self._leaves]
        return list(tree_unflatten(leaves, self._nesting))

    def call(self, model: Module, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Any model's outputs, under the same settings whatever a candidate did to them."""
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        # cuDNN keeps its first choice for a shape, so what will be timed is tuned from the start.
        torch.backends.cudnn.benchmark = all(tensor.dtype != torch.float64 for tensor in inputs)
        with torch.no_grad():
            returned = model(*self.arguments(inputs))
        return [leaf for leaf in tree_leaves(returned) if isinstance(leaf, Tensor)]

    def synchronize(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def plain(self, inputs: Sequence[Tensor], state: State) -> list[Tensor]:
        """PyTorch's answer in the problem's own precision."""
        self.model.load_state_dict(state)
        return self.call(self.model, copies(inputs))

    def mutates(self, inputs: Sequence[Tensor]) -> bool:
        given = copies(inputs)
        self.call(self.model, given)
        return not all(map(identical, given, inputs))

    def expected(self, inputs: Sequence[Tensor], state: State) -> list[Tensor]:
        if self._precise is None:
            return self.plain(inputs, state)
        if not self._sliced:
            return self._in_float64(inputs, state)
        batch = len(inputs[self._sliced[0]])
        whole: list[Tensor] = []
        for start in range(0, batch, self._samples):
            rows = slice(start, start + self._samples)
            parts = self._in_float64(_cut(inputs, self._sliced, rows), state)
            whole = whole or [
                part.new_empty((batch, *part.shape[1:]), dtype=_storage_type(dtype))
                for part, dtype in zip(parts, self.dtypes, strict=True)
            ]
            for output, part in zip(whole, parts, strict=True):
                output[rows] = part
        return whole

    def _in_float64(self, inputs: Sequence[Tensor], state: State) -> list[Tensor]:
        assert self._precise is not None
        self._precise.load_state_dict(state)  # a call may move it, as spectral norm's does
        return self.call(self._precise, _doubles(inputs))

    def _own_inputs(self) -> Any:
        torch.manual_seed(_SEED)
        # Gigabytes of random numbers take seconds on a CPU, but not all code can make them here.
        with contextlib.suppress(RuntimeError, TypeError), self.device:
            return self.problem.get_inputs()
        return self.problem.get_inputs()

    def _choose_method(self, outputs: list[Tensor], share_that_fits: float) -> str:
        if share_that_fits >= 1 and self._can_answer():
            return "float64"
        if sliced := self._batched_inputs(outputs):
            self._sliced = sliced
            self._samples = int(len(outputs[0]) * min(share_that_fits, 1) / 4) or 1
            if self._can_answer():
                return "float64, in slices of the batch"
        self._precise = None
        return f"{str(self.dtypes[0]).removeprefix('torch.')} with TF32 off"

    def _can_answer(self) -> bool:
        try:
            self.expected(self.inputs, self.state)
        except RuntimeError:  # out of memory, or the model cannot run in float64
            return False
        return True

    def _batched_inputs(self, outputs: list[Tensor]) -> list[int]:
        """The inputs to cut, if samples that run alone give what they gave in the batch."""
        batch = outputs[0].shape[:1]
        if not batch or any(output.shape[:1] != batch for output in outputs):
            return []
        alike = [i for i, tensor in enumerate(self.inputs) if tensor.shape[:1] == batch]

        def agrees(sliced: list[int], rows: slice) -> bool:
            wanted = [output[rows] for output in outputs]
            try:
                got = self.plain(_cut(self.inputs, sliced, rows), self.state)
            except Exception:  # the model has its own way to refuse a shape
                return False
            same_shapes = [each.shape for each in got] == [each.shape for each in wanted]
            return same_shapes and not compare(got, wanted, self.tolerance).wrong

        for sliced in (alike, alike[:1]):
            if agrees(sliced, slice(1)) and agrees(sliced, slice(-1, None)):
                return sliced
        return []


class _LargestTensor(TorchFunctionMode):
    bytes = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for value in (result, *args):
            if isinstance(value, Tensor):
                self.bytes = max(self.bytes, value.numel() * value.element_size())
        return result


def _cut(inputs: Sequence[Tensor], sliced: list[int], rows: slice) -> list[Tensor]:
    return [tensor[rows] if i in sliced else tensor for i, tensor in enumerate(inputs)]


def _doubles(inputs: Sequence[Tensor]) -> list[Tensor]:
    return [x.to(torch.float64 if x.is_floating_point() else x.dtype, copy=True) for x in inputs]


def _storage_type(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else dtype
