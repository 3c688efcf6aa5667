from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch

Translator = TypeVar("Translator", bound=Callable[..., Any])
TRANSLATORS: dict[Any, Callable[..., Any]] = {}


def translates(*names: str, **keywords: Any) -> Callable[[Translator], Translator]:
    """A name is like "relu", "add.Tensor" or "prims::iota". The function gets the keywords too."""

    def register(translator: Translator) -> Translator:
        for name in names:
            namespace, _, name = name.rpartition("::")
            name, _, overload = name.partition(".")
            packet = getattr(getattr(torch.ops, namespace or "aten"), name)
            TRANSLATORS[getattr(packet, overload or "default")] = partial(translator, **keywords)
        return translator

    return register
