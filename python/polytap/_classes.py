"""Changes which class a convolution module has, and nothing else about it."""

from collections.abc import Iterator, Mapping

from torch.nn import Module
from torch.nn.modules.conv import _ConvNd
from torch.nn.utils.parametrize import is_parametrized, type_before_parametrizations

from ._optional import OURS, THEIRS


def convolutions(model: Module) -> Iterator[tuple[str, Module]]:
    if not isinstance(model, Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    return ((name, each) for name, each in model.named_modules() if isinstance(each, _ConvNd))


def module_obstacle(module: Module) -> str:
    """Why the module must keep its class, or "". A subclass may compute anything."""
    kind = type_before_parametrizations(module)
    if kind not in OURS and kind not in THEIRS:
        return f"{kind.__name__} is a subclass of torch.nn's"
    if {"forward", "_conv_forward"} & vars(module).keys():
        return "its forward has been replaced"
    return ""


def swap_class(module: Module, replacements: Mapping[type, type]) -> None:
    kind = replacements.get(type_before_parametrizations(module))
    if kind and is_parametrized(module):
        # The generated class holds the properties. Deep copies share it, so it cannot be changed.
        kind = type(type(module).__name__, (kind,), dict(vars(type(module))))
    if kind:
        module.__class__ = kind
