"""Random functions of (x, w, v), whose values are t0, t1 and so on."""

import torch
import torch.nn.functional as F


def random_body(rolls, first, statements, most, recent):
    """Its lines and its values' names. A statement's `a` is among the `recent` last values."""
    lines, names = [f"t0 = {first}"], ["t0"]
    for i in range(1, rolls.randrange(6, most)):
        lines += [f"a, b = {rolls.choice(names[-recent:])}, {rolls.choice(names)}"]
        lines += [f"t{i} = {rolls.choice(statements)}"]
        names.append(f"t{i}")
    return lines, names


def function_of(lines, result):
    print(source := "\n    ".join(["def function(x, w, v):", *lines, f"return {result}"]))
    exec(source, variables := {"torch": torch, "F": F})
    return variables["function"]
