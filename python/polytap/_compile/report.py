"""polytap.report(model, x, compile=True)"""

import math
import textwrap
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import Module
from torch.utils._pytree import tree_leaves

from .._survey import clock, undisturbed
from . import backend
from .accounts import Account, watchers

_NAMED_MODULES = 3  # in a line


def compiled_report(model: Module, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    leaves = [*tree_leaves((inputs, keywords)), *model.parameters()]
    gpus = [each.device for each in leaves if isinstance(each, torch.Tensor) and each.is_cuda]
    device = gpus[0] if gpus else torch.device("cpu")
    compiled = partial(torch.compile(model, backend=backend), *inputs, **keywords)
    accounts: list[Account] = []
    with undisturbed(model):
        watchers.append(accounts)
        try:
            compiled()
        finally:
            watchers.pop()
        ours, theirs = (_time(f, device) for f in (compiled, partial(model, *inputs, **keywords)))

    graphs = {id(account): account for account in accounts}.values()
    networks = [network for account in graphs for network in account.networks]
    lines = []
    for number, (operations, explanation) in enumerate(networks, 1):
        lines += [f"network {number} of {len(networks)}, from {operations} operations:"]
        lines += [textwrap.indent(explanation.rstrip(), "  "), ""]
    left: dict[tuple[str, str], list[str]] = defaultdict(list)
    for account in graphs:
        for key, modules in account.left.items():
            left[key] += modules
    lines += ["left to Inductor:" if left else "left to Inductor: nothing"]
    lines += [f"  {name}{_where(modules)}: {why}" for (name, why), modules in left.items()]
    if len(accounts) != 1:
        lines += ["", f"graph breaks: a call runs {len(accounts)} graphs, and Python between them"]
    times = f"{ours * 1e3:.3f} ms compiled, {theirs * 1e3:.3f} ms uncompiled"
    return "\n".join([*lines, "", f"whole model: {times}, speed-up {theirs / ours:.2f}"])


def _where(modules: list[str]) -> str:
    names = [name for name in dict.fromkeys(modules) if name]
    listed = ", ".join(names[:_NAMED_MODULES]) + (", ..." if len(names) > _NAMED_MODULES else "")
    return (f" x {len(modules)}" if len(modules) > 1 else "") + (f" ({listed})" if names else "")


def _time(call: Callable[[], Any], device: torch.device) -> float:
    """The best of a few bursts, after the calls in which a job comes to record its CUDA graph."""
    burst = min(math.ceil(0.02 / clock(call, 3, device)), 50)
    return min(clock(call, burst, device) for _ in range(3))
