"""The table that says whether polytap helps a model, layer by layer."""

from typing import Any

from torch.nn import Module

from ._classes import is_always_ours
from ._optional import Optional
from ._survey import Finding, survey

_HEADINGS = (
    "layer",
    "input",
    "channels, kernel",
    "polytap ms",
    "PyTorch ms",
    "speed-up",
    "runs on",
    "why",
)
_NUMBERS = range(3, 6)


def report(
    model: Module, /, *example_inputs: Any, compile: bool = False, **example_keywords: Any
) -> str:
    """A table of the model's convolution modules: the time of each either way, who runs it and why.

    The model is called once with the given arguments, and is not changed. If it has not been
    accelerated, the table says who would run each layer after accelerate() with these arguments.

    With `compile`, it says instead what torch.compile's back end takes and fuses, what it leaves to
    Inductor and why, and how long the whole model takes, compiled and not.
    """
    model = getattr(model, "_orig_mod", model)  # what torch.compile wraps
    if compile:
        from ._compile.report import compiled_report  # Inductor takes seconds to import

        return compiled_report(model, example_inputs, example_keywords)
    findings = survey(model, example_inputs, example_keywords)
    if not findings:
        return "The model has no convolution modules."
    accelerated = any(isinstance(finding.module, Optional) for finding in findings)
    rows: list[tuple[str, ...]] = [_HEADINGS]
    chosen_time = 0.0
    for finding in findings:
        ours, why = _verdict(finding, accelerated)
        chosen_time += finding.polytap_time if ours else finding.pytorch_time
        module: Any = finding.module
        channels = f"{module.in_channels} to {module.out_channels}"
        rows.append(
            (
                finding.name or type(module).__name__,
                _sizes(finding.input_sizes or ()),
                f"{channels}, {_sizes(module.kernel_size)}",
                *_times(finding.polytap_time, finding.pytorch_time),
                "polytap" if ours else "PyTorch",
                why,
            )
        )
    total = _times(chosen_time, sum(finding.pytorch_time for finding in findings))
    rows.append(("total", "", "", *total, "", _scope_of_total(findings)))
    return _table(rows)


def _scope_of_total(findings: list[Finding]) -> str:
    untimed = sum(not finding.polytap_time for finding in findings)
    layers = f"{untimed} of these {len(findings)} layers, and " if untimed else ""
    return f"leaves out {layers}the rest of the model"


def _verdict(finding: Finding, accelerated: bool) -> tuple[bool, str]:
    if finding.obstacle:
        return False, finding.obstacle
    if is_always_ours(finding.module):
        return True, "a polytap.nn module"
    ours = isinstance(finding.module, Optional) if accelerated else not finding.pytorch_is_faster
    if not finding.calls:
        return ours, "not called"
    if finding.pytorch_is_faster:
        return ours, "slower: give accelerate() example inputs" if ours else "PyTorch is faster"
    if not ours:
        return False, "not accelerated"
    return True, "faster" if finding.polytap_time < finding.pytorch_time else "as fast"


def _sizes(sizes: tuple[int, ...]) -> str:
    return "x".join(map(str, sizes)) or "-"


def _times(ours: float, theirs: float) -> tuple[str, str, str]:
    if not ours:
        return "-", "-", "-"
    return f"{ours * 1e3:.3f}", f"{theirs * 1e3:.3f}", f"{theirs / ours:.2f}"


def _table(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(widths[i]) if i in _NUMBERS else cell.ljust(widths[i])
            for i, cell in enumerate(row)
        ).rstrip()
        for row in rows
    )
