"""The model as it was when trace() was called, which a later size may have to be traced from."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils import _pytree
from torch.utils.weak import WeakIdKeyDictionary


def storage_of(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata) if tensor.layout == torch.strided else id(tensor)


class Snapshot:
    def __init__(self, model: Callable[..., Any]) -> None:
        if not callable(model):
            raise TypeError(f"model must be a Module or a function, not {type(model).__name__}")
        model = getattr(model, "_orig_mod", model)  # what torch.compile wraps
        with torch.inference_mode(False), torch.no_grad():
            # The older weight_norm leaves results with gradients, which deepcopy() refuses.
            copies: dict[int, Any] = {
                id(each): each.detach().clone()
                for _, each in _attributes(model)
                if isinstance(each, Tensor) and not each.is_leaf
            }
            self.model = copy.deepcopy(model, copies)
        self._own = {storage_of(each): each for each in copies.values() if isinstance(each, Tensor)}
        self._foreign = WeakIdKeyDictionary()
        self._autocasts = [
            (kind, torch.get_autocast_dtype(kind), torch.is_autocast_enabled(kind))
            for kind in ("cpu", "cuda")
        ]

    def own(self, tensor: Tensor) -> Tensor:
        """A tensor that the model reads from elsewhere, such as a closure, is copied when met."""
        if storage_of(tensor) in self._own:
            return tensor
        if tensor not in self._foreign:
            self._foreign[tensor] = tensor.detach().clone()
        copied: Tensor = self._foreign[tensor]
        return copied

    def attributes(self) -> Iterator[tuple[str, Any]]:
        return _attributes(self.model)

    @contextlib.contextmanager
    def replayed(self, modules: list[str]) -> Iterator[None]:
        """With autocast as it was. `modules` has the names of those that are running."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.no_grad())
            for kind, dtype, enabled in self._autocasts:
                if enabled or torch.is_autocast_enabled(kind):
                    stack.enter_context(torch.autocast(kind, dtype, enabled, cache_enabled=False))
            for name, module in _modules(self.model):
                enter = partial(lambda name, *_: modules.append(name), name)
                stack.enter_context(module.register_forward_pre_hook(enter, prepend=True))
                stack.enter_context(
                    module.register_forward_hook(lambda *_: modules.__delitem__(-1))
                )
            yield


def _modules(model: Any) -> Iterator[tuple[str, Module]]:
    owner = model if isinstance(model, Module) else getattr(model, "__self__", None)
    for name, module in owner.named_modules() if isinstance(owner, Module) else ():
        if not isinstance(module, torch.jit.ScriptModule):  # which takes no hooks
            yield name, module


def _attributes(model: Any) -> Iterator[tuple[str, Any]]:
    for path, module in _modules(model):
        for name, attribute in (vars(module) | module._buffers).items():
            if name not in _BOOKKEEPING:
                for leaf in _pytree.tree_leaves(attribute):
                    yield f"{path}.{name}".lstrip("."), leaf


_BOOKKEEPING = set(vars(Module()))
