"""Network.stream(): a traced model, fed chunk by chunk by many callers at once."""

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from . import _C
from ._jobs import DTYPES, PLAIN
from ._launch import HOOKS, needs_copy
from ._layer import Sizes

if TYPE_CHECKING:
    from ._trace.traces import Form, Trace

Slots = Sequence[int] | Tensor | None

_MOST_JOBS = 256
_TYPES = {code: dtype for dtype, code in DTYPES.items()}
_VOUCHED = ((2, 1024), (3, 1025), (5, 4099), (2, 1_000_003))  # batches and frames


class _Job(NamedTuple):
    handle: "_C.StreamJob"
    sizes: Sizes  # of the output
    strides: Sizes
    dtype: int
    workspace_size: int


class Stream:
    """What Network.stream() returns. Each slot follows one signal.

    A chunk of n frames, each `frame` cells long, gives n * `ratio` outputs. A slot's outputs and
    its flush, joined, less the first `delay`, are the network's for the whole signal. A signal
    starts with at least `first_chunk` frames, which is over 1 only for causal reflect padding.
    """

    def __init__(
        self,
        find_trace: Callable[[Sizes], "Trace"],
        form: "Form",
        example: Sizes,
        slots: int,
        time_axis: int,
    ) -> None:
        if len(form.tensors) != 1:
            raise NotImplementedError(f"a stream has one input, not {len(form.tensors)}")
        if not 0 < abs(time_axis) < len(example):
            raise ValueError(
                f"time_axis is {time_axis}, but the input is {example}, with the batch first"
            )
        axis = time_axis % len(example)
        self._dtype, self._device, _ = form.tensors[0]
        self._gpu = self._device.index if self._device.type == "cuda" else None
        self._jobs: dict[Hashable, _Job] = {}
        self.slots = slots

        def sizes(batch: int, length: int) -> Sizes:
            return batch, *example[1:axis], length, *example[axis + 1 :]

        def symbols(measure: Callable[..., Any], batch: int, length: int) -> Any:
            return measure(*sizes(batch, length))[0]

        # A trace knows nothing of an axis of size 1, and may hold only for lengths that leave the
        # same remainder by the strides. So if the first does not serve, whole frames are traced.
        length = 256 * max(example[axis], 1)
        for _ in range(2):
            self._trace = found = find_trace(sizes(2, length))  # it owns the constants
            network, measure = found.as_network()
            self._handle, (self.frame, self.ratio, self.delay, self.first_chunk) = _C.new_stream(
                network, slots, axis, example, partial(symbols, measure)
            )
            if all(found.vouches_for(form, sizes(b, n * self.frame)) for b, n in _VOUCHED):
                return
            length = 1024 * self.frame
        raise NotImplementedError(
            "the model cannot stream, since its code depends on the length or on the batch"
        )

    def __call__(self, chunk: Tensor, slots: Slots = None) -> Tensor:
        """Row i continues slots[i], or by default slot i."""
        chunk = self._checked(chunk)
        listed, count, _owner = self._read(slots, chunk.shape[0])
        return self._run(self._job(chunk, count), chunk.data_ptr(), listed)

    def flush(self, slots: Slots = None) -> Tensor:
        """Ends the signals of these slots, or of all. Returns the outputs that were still held
        back, and resets the slots."""
        listed, count, _owner = self._read(slots, self.slots)
        return self._run(self._job(None, count), 0, listed)

    def reset(self, slots: Slots = None) -> None:
        """Drops the signals of these slots, or of all."""
        listed, count, _owner = self._read(slots, self.slots)
        _C.reset_stream(self._handle, listed, count, self._cuda_stream())

    def explain(self, chunk: Tensor) -> str:
        """As Network.explain(). It compiles the kernels for such a chunk, and changes no slot."""
        chunk = self._checked(chunk)
        return _C.explain_stream(self._job(chunk, chunk.shape[0]).handle)

    def __reduce__(self) -> Any:
        raise TypeError("a polytap.Stream cannot be saved or copied")

    def _checked(self, chunk: Tensor) -> Tensor:
        if type(chunk) not in PLAIN:
            raise TypeError(f"a chunk is a plain tensor, not a {type(chunk).__name__}")
        if chunk.dtype != self._dtype or chunk.device != self._device or chunk.dim() == 0:
            raise RuntimeError(
                f"the chunk is {tuple(chunk.shape)}, {chunk.dtype}, on {chunk.device}; the stream "
                f"takes batches of {self._dtype} on {self._device}"
            )
        if chunk.requires_grad and torch.is_grad_enabled():
            raise RuntimeError(
                "the chunk requires a gradient, which a stream does not compute: call it under "
                "torch.no_grad()"
            )
        return chunk.clone() if needs_copy(chunk) else chunk

    def _read(self, slots: Slots, default: int) -> tuple[Sizes | int, int, Tensor | None]:
        """The list as the extension takes it, its length, and the tensor that holds it."""
        if slots is None:
            return 0, default, None
        if isinstance(slots, Tensor):
            if slots.dim() != 1 or slots.dtype not in (torch.int32, torch.int64):
                raise TypeError(
                    f"slots is {tuple(slots.shape)}, {slots.dtype}; it must be a vector of int32 "
                    "or int64"
                )
            if slots.is_cuda and slots.device == self._device:
                owner = slots.long().contiguous()
                return owner.data_ptr(), len(owner), owner
            slots = slots.tolist()
        listed = tuple(map(operator.index, slots))
        return listed, len(listed), None

    def _job(self, chunk: Tensor | None, rows: int) -> _Job:
        layout = None
        if chunk is not None:
            layout = chunk.shape, chunk.stride(), DTYPES[self._dtype], chunk.data_ptr() % 16
        job = self._jobs.get((layout, rows))
        if job is None:
            if len(self._jobs) >= _MOST_JOBS:
                self._jobs.clear()
            job = self._jobs[layout, rows] = _Job(*_C.prepare_stream(self._handle, layout, rows))
        return job

    def _run(self, job: _Job, address: int, slots: Sizes | int) -> Tensor:
        gpu = self._gpu
        # The quick allocators know only the current device, and do not fill new tensors.
        if HOOKS.is_deterministic() or (gpu is not None and gpu != HOOKS.gpu_current()):
            empty: Any = self._empty
        else:
            empty = HOOKS.cpu_empty if gpu is None else HOOKS.gpu_empty
        y: Tensor = empty(job.sizes, job.strides, _TYPES[job.dtype])
        workspace = empty((job.workspace_size,), (1,), torch.uint8)
        _C.run_stream(
            job.handle, address, y.data_ptr(), workspace.data_ptr(), slots, self._cuda_stream()
        )
        return y

    def _empty(self, sizes: Sizes, strides: Sizes, dtype: torch.dtype) -> Tensor:
        return torch.empty_strided(sizes, strides, dtype=dtype, device=self._device)

    def _cuda_stream(self) -> int:
        return 0 if self._gpu is None else HOOKS.gpu_stream(self._gpu)
