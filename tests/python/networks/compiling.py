"""Compiling with the back end, and reading a network's explanation."""

import re

import torch

from polytap._compile.accounts import watchers


def compiled(function, **options):
    return torch.compile(function, backend="polytap", fullgraph=True, **options)


def with_explanations(function, *arguments):
    """What a compiled function returns, and the explanation of each network that it ran."""
    watchers.append([])
    try:
        output = function(*arguments)
    finally:
        accounts = watchers.pop()
    return output, [text for account in accounts for _, text in account.networks]


def kernels(explanation):
    """Such as ["relu conv tanh", "mean"], less the passes over parameters."""
    lines = re.findall(r"^\d+: (.*)", explanation, re.M)
    return [re.sub(r' "[^"]*"|,', "", line) for line in lines if "over parameters" not in line]


def count(explanation, what):
    return int(re.search(rf"^{what}: (\d+)", explanation, re.M)[1])
