"""Weights whose values will not change, and the rearranged copies that the library keeps of them.

What is frozen is memory, not a tensor object: a view of it is frozen too, and a copy never is.
"""

import functools
import weakref
from collections.abc import Hashable, Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import Module
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook
from torch.utils.hooks import RemovableHandle, unserializable_hook

from . import _C
from ._jobs import DTYPES, PLAIN

Weights = TypeVar("Weights", bound=Module | Tensor)
Copies = dict[Hashable, "_C.Packed"]  # one for each way that the memory is viewed

frozen: dict[int, "FrozenWeight"] = {}  # by address
_discarded: list[object] = []


def freeze(weights: Weights, /) -> Weights:
    """Promises that a tensor, or a model's parameters, will not change. Returns its argument.

    A large weight is then rearranged once, not on every call, and the result is kept. On a CPU,
    that also lets its layer use Winograd or overlap-save.
    Training a weight unfreezes it.
    """
    _watch_optimizers()
    for tensor in _tensors_of(weights):
        known = frozen.get(tensor.data_ptr())
        if not known or not known.holds(tensor):
            frozen[tensor.data_ptr()] = FrozenWeight(tensor)
    return weights


def unfreeze(weights: Weights, /) -> Weights:
    """Undoes freeze(), and frees what was kept. Returns its argument."""
    for tensor in _tensors_of(weights):
        _forget(tensor.data_ptr())
    return weights


class FrozenWeight:
    def __init__(self, tensor: Tensor) -> None:
        address = tensor.data_ptr()
        self.storage = weakref.ref(tensor.untyped_storage(), lambda _: _forget(address))
        self.version = 0
        self.gradient_hook: RemovableHandle | None = None
        self.copies: Copies = {}
        self.dependents: weakref.WeakSet[Any] = weakref.WeakSet()  # each is told to forget() it

    def holds(self, tensor: Tensor) -> bool:
        """A storage that is resized gives up its address and lives on."""
        return self.storage() is tensor.untyped_storage()

    def is_trusted(self, weight: Tensor) -> bool:
        return self.holds(weight) and not (weight.requires_grad and self.is_in_training(weight))

    def packed_for(self, job: "_C.Handle", weight: Tensor, stream: int) -> "_C.Packed | None":
        if not self.is_trusted(weight):
            return None
        version = 0 if weight.is_inference() else weight._version
        if version != self.version:  # as after load_state_dict()
            self.discard_copies()
            self.version = version
        view = weight.shape, weight.stride(), weight.dtype
        packed = self.copies.get(view) or self.copies.setdefault(view, _C.new_packed())
        if stream and is_capturing():
            # Nothing can be packed now. The graph will read the copy for as long as the weight.
            weakref.finalize(weight.untyped_storage(), discard, {view: packed}).atexit = False
        else:
            _C.pack(packed, job, weight.data_ptr(), stream)
        return packed

    def is_in_training(self, weight: Tensor) -> bool:
        """A fused optimizer, or an update through .data, leaves the weight's version as it was.
        So no copy is trusted once the weight has a gradient."""
        owner = weight if weight._base is None else weight._base
        if owner.is_leaf and owner.grad is not None:
            self.discard_copies()
            return True
        if not self.gradient_hook and owner.requires_grad and not owner.is_inference():
            address = weight.data_ptr()
            self.gradient_hook = owner.register_hook(
                unserializable_hook(lambda _: _forget(address))
            )
        return False

    def discard_copies(self) -> None:
        copies, self.copies = self.copies, {}
        discard(copies)


def _tensors_of(weights: Module | Tensor) -> Iterator[Tensor]:
    """Those that polytap could be given as a weight."""
    if not isinstance(weights, Module | Tensor):
        raise TypeError(f"only a Module or a Tensor can be frozen, not {type(weights).__name__}")
    for each in weights.parameters() if isinstance(weights, Module) else [weights]:
        is_dense = type(each) in PLAIN and each.layout == torch.strided and not each.is_nested
        if is_dense and each.dtype in DTYPES and each.data_ptr():
            yield each


def _forget(address: int) -> None:
    if weight := frozen.pop(address, None):
        weight.discard_copies()
        for dependent in list(weight.dependents):
            dependent.forget(weight)
        if weight.gradient_hook:
            weight.gradient_hook.remove()


@functools.cache
def _watch_optimizers() -> None:
    register_optimizer_step_post_hook(_unfreeze_stepped)


def _unfreeze_stepped(optimizer: Optimizer, *_: Any) -> None:
    """For gradients that autograd did not compute, such as ones copied from another process."""
    for group in optimizer.param_groups if frozen else ():
        for parameter in group["params"]:
            if parameter.grad is not None:
                unfreeze(parameter)


def discard(copies: object) -> None:
    """Freeing device memory would spoil a capture, so it then waits for a later turn."""
    _discarded.append(copies)
    if not is_capturing():
        _discarded.clear()


def is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
