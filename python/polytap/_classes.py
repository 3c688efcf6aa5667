"""Changes which class a convolution module has, and nothing else about it.

A subclass of torch.nn's gets a class that derives from it and then from polytap's. Python then
finds polytap's method just before torch.nn's: whatever the subclass does comes first, and polytap
sees only the call that it finally leaves to torch.nn.
"""

import dis
import functools
import inspect
from abc import ABCMeta
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from torch.nn import Module
from torch.nn.modules.conv import _ConvNd
from torch.nn.utils.parametrize import is_parametrized, type_before_parametrizations

from . import nn
from ._optional import CLASSES, Optional

_OURS: dict[type, type] = {ours._polytap_kind.module: ours for ours in CLASSES}
_BASES = list(_OURS)
_THEIRS = {ours: theirs for theirs, ours in _OURS.items()}
# A class that has one of these would notice a class being derived from it.
_CLASS_HOOKS = ("__init_subclass__", "__new__", "__reduce__", "__reduce_ex__")


def convolutions(model: Module) -> Iterator[tuple[str, Module]]:
    if not isinstance(model, Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    return ((name, each) for name, each in model.named_modules() if isinstance(each, _ConvNd))


def is_always_ours(module: Module) -> bool:
    return isinstance(module, nn._Module)


def to_polytap(module: Module) -> None:
    if not isinstance(module, Optional) and not is_always_ours(module):
        _set_class(module, _ours(type_before_parametrizations(module)))


def to_pytorch(module: Module) -> None:
    _set_class(module, _THEIRS.get(type_before_parametrizations(module)))


def class_obstacle(module: Module) -> str:
    """Why the module must keep its class, or ""."""
    ours = isinstance(module, Optional) or is_always_ours(module)
    return "" if ours else _subclass_obstacle(type_before_parametrizations(module))


@functools.cache
def _subclass_obstacle(kind: type) -> str:
    base = _base_of(kind)
    if not base:
        return f"{kind.__name__} derives from none of torch.nn's six convolutions"
    added = [vars(each) for each in kind.__mro__ if each not in base.__mro__]
    if (
        type(kind) not in (type, ABCMeta)
        or any(hook in members for members in added for hook in _CLASS_HOOKS)
        or any(_recurses_in_a_subclass(each) for members in added for each in members.values())
    ):
        return f"{kind.__name__} cannot be subclassed safely"
    return ""


def _base_of(kind: type) -> type | None:
    return next((base for base in _BASES if issubclass(kind, base)), None)


def _recurses_in_a_subclass(method: Any) -> bool:
    """Whether it has super(type(self), self) or super(self.__class__, self)."""
    if type(method) is not FunctionType or method.__name__ == "__init__":
        return False
    words = [each.argval for each in dis.get_instructions(inspect.unwrap(method))]
    return any(
        first == "super" and (second == "type" or third == "__class__")
        for first, second, third in zip(words, words[1:], words[2:], strict=False)
    )


def _ours(kind: Any) -> type | None:
    base = _base_of(kind)
    if kind not in _OURS and base and not _subclass_obstacle(kind):
        members = {name: getattr(kind, name) for name in ("__module__", "__qualname__", "__doc__")}
        members["__reduce_ex__"] = _reduce
        if lazy_result := getattr(kind, "cls_to_become", None):
            members["cls_to_become"] = _ours(lazy_result) or lazy_result
        ours = type(kind)(kind.__name__, (kind, _OURS[base]), members)
        _OURS[kind], _THEIRS[ours] = ours, kind
    return _OURS.get(kind)


def _reduce(module: Module, protocol: int) -> Any:
    """A derived class has no name to be found by, so a pickle says how to derive it again."""
    usual = object.__reduce_ex__(module, max(protocol, 2))
    kind = _THEIRS.get(type(module))
    return (blank_module, (kind,), *usual[2:]) if kind else usual


def blank_module(kind: type) -> Any:
    """Pickles name this function, so it must stay here."""
    return object.__new__(_ours(kind) or kind)


def _set_class(module: Module, kind: type | None) -> None:
    if kind and is_parametrized(module):
        # The generated class holds the properties. Deep copies share it, so it cannot be changed.
        kind = type(type(module).__name__, (kind,), dict(vars(type(module))))
    if kind:
        module.__class__ = kind
