"""Moves a model's convolution modules to polytap's kernels, and back."""

from typing import Any, TypeVar

from torch.nn import Module

from ._classes import convolutions, to_polytap, to_pytorch
from ._survey import survey

Model = TypeVar("Model", bound=Module)


def accelerate(model: Model, /, *example_inputs: Any, **example_keywords: Any) -> Model:
    """Runs the model's torch.nn convolutions on polytap's kernels. In place; returns the model.

    Parameters, hooks and the state_dict stay as they are. A call goes to PyTorch if polytap cannot
    take it, as in float64, or if a patch or a mode may have changed what it means.

    Given the arguments of one call of the model, it also compiles all the kernels at once, times
    each layer both ways, and leaves to PyTorch those that PyTorch runs faster.
    """
    slower = set()
    if example_inputs or example_keywords:
        findings = survey(model, example_inputs, example_keywords)
        slower = {finding.module for finding in findings if finding.pytorch_is_faster}
    for _, module in convolutions(model):
        (to_pytorch if module in slower else to_polytap)(module)
    return model


def restore(model: Model, /) -> Model:
    """Undoes accelerate(). In place; returns the model."""
    for _, module in convolutions(model):
        to_pytorch(module)
    return model
