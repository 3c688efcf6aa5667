"""polytap.trace: a whole model as one network, for inference."""

import threading
import warnings
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

from torch import is_grad_enabled
from torch._C import _is_tracing
from torch._compile import _disable_dynamo
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.utils import _pytree

from .._frozen import is_capturing
from .._jobs import PLAIN
from .._layer import Sizes
from .._run import any_requires_grad
from .._stream import Stream
from .snapshot import Snapshot

if TYPE_CHECKING:
    from .traces import Trace

_MOST_TRACES = 16
_MOST_KNOWN_CALLS = 1024


def trace(model: Callable[..., Any], /, *examples: Any, **example_keywords: Any) -> "Network":
    """A network that returns what the model does, for any batch and spatial sizes.

    It has a copy of the model as it is now, and computes no gradients. NotImplementedError names
    any operation that it cannot take.
    """
    return Network(model, examples, example_keywords)


class Network:
    """What trace() returns. Call it as you would the model, from any number of threads."""

    def __init__(
        self, model: Callable[..., Any], examples: tuple[Any, ...], keywords: dict[str, Any]
    ) -> None:
        self._snapshot = Snapshot(model)
        self._lock = threading.Lock()
        self._traces: list[Trace] = []  # the last one chosen comes first
        self._known: dict[Hashable, tuple[Trace, Sizes]] = {}
        self._captured: set[Trace] = set()  # a CUDA graph of the caller's reads their weights
        tensors, others = _split(examples, keywords)
        found, numbers = self._find(tensors, others)
        self._example = found.form, numbers
        self._explanation = found.explain(tensors, numbers)  # which compiles the kernels

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if is_dynamo_compiling():
            return _call_uncompiled(self, arguments, keywords)
        tensors, others = _split(arguments, keywords)
        if is_grad_enabled() and any_requires_grad(*tensors):
            raise RuntimeError(
                "an input requires a gradient, which a traced network does not compute: call it "
                'under torch.no_grad(), or train with torch.compile(model, backend="polytap")'
            )
        if forward_ad._current_level >= 0 or _is_tracing():
            raise NotImplementedError(
                "a traced network cannot run under forward-mode autograd or torch.jit.trace"
            )
        found, numbers = self._find(tensors, others)
        if found.on_gpu and is_capturing():
            self._captured.add(found)
        return found.run(tensors, numbers)

    def explain(self, *arguments: Any, **keywords: Any) -> str:
        """Each kernel, with the operations that it fuses and its layouts, and the workspace: for a
        call with these arguments, or else with the examples."""
        if not arguments and not keywords:
            return self._explanation
        tensors, others = _split(arguments, keywords)
        found, numbers = self._find(tensors, others)
        return found.explain(tensors, numbers)

    def stream(self, slots: int = 1, *, time_axis: int = -1) -> Stream:
        """A stream that takes signals chunk by chunk along the input's `time_axis`, each in a slot
        of its own. NotImplementedError names any node that cannot stream."""
        form, example = self._example

        def find_trace(numbers: Sizes) -> "Trace":
            from .traces import Trace

            found = next((each for each in self._traces if each.vouches_for(form, numbers)), None)
            return found or Trace(self._snapshot, form, numbers)

        return Stream(find_trace, form, example, slots, time_axis)

    def __reduce__(self) -> Any:
        raise TypeError("a polytap.Network cannot be saved or copied: save the model, and trace it")

    def _find(self, tensors: Any, others: Hashable) -> tuple["Trace", Sizes]:
        key = others, *[(each.shape, each.stride(), each.dtype, each.device) for each in tensors]
        known = self._known.get(key)
        if known is None:
            with self._lock:
                known = self._choose(tensors, others)
                if len(self._known) >= _MOST_KNOWN_CALLS:
                    self._known.clear()
                self._known[key] = known
        return known

    def _choose(self, tensors: Any, others: Hashable) -> tuple["Trace", Sizes]:
        """A trace that vouches for these sizes, and the sizes."""
        from .traces import Trace, form_of  # PyTorch's tracers take a second to import

        form, numbers = form_of(tensors, others), (*[n for each in tensors for n in each.shape],)
        if self._traces and self._traces[0].vouches_for(form, numbers):
            return self._traces[0], numbers
        found = next((each for each in self._traces[1:] if each.vouches_for(form, numbers)), None)
        if not found:
            found = Trace(self._snapshot, form, numbers)
            if len(self._traces) == _MOST_TRACES:
                warnings.warn(
                    f"polytap has traced this model {_MOST_TRACES} times, since its code depends "
                    "on its arguments or their sizes; each new call may take as long again",
                    stacklevel=4,
                )
                self._known.clear()
        self._traces = [found, *(each for each in self._traces if each is not found)][:_MOST_TRACES]
        return found, numbers


@_disable_dynamo
def _call_uncompiled(network: Network, arguments: Any, keywords: Any) -> Any:
    """To torch.compile, a network is a graph break."""
    return network(*arguments, **keywords)


class _Others(NamedTuple):
    structure: Any
    leaves: tuple[Any, ...]

    def __hash__(self) -> int:
        return hash(self.leaves)  # an older PyTorch cannot hash the structure


def _split(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, Hashable]:
    """The tensors, and all the rest in a hashable form: None for tensors alone, by position."""
    if not keywords and all(type(each) in PLAIN for each in arguments):
        return arguments, None
    leaves, structure = _pytree.tree_flatten((arguments, dict(sorted(keywords.items()))))
    for leaf in leaves:
        if type(leaf) not in PLAIN and not isinstance(leaf, int | float | str | None):
            raise TypeError(
                "a traced network takes plain tensors, numbers, strings and None, alone or in "
                f"tuples, lists and dicts; not a {type(leaf).__name__}"
            )
    # With the types, since 1, 1.0 and True are equal.
    rest = tuple(None if type(leaf) in PLAIN else (type(leaf), leaf) for leaf in leaves)
    return [leaf for leaf in leaves if type(leaf) in PLAIN], _Others(structure, rest)
