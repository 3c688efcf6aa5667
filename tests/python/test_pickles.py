"""Modules that polytap 0.1 saved whole, by running this file as a script."""

from pathlib import Path

import pytest
import torch

import polytap
from support import assert_close, exact, random

SAVED = Path(__file__).with_name("modules_of_0_1.pt")


def save():
    cases = {}
    for name in polytap.nn.__all__:
        options = {"stride": 2, "padding": 1}
        options |= {"output_padding": 1} if "Transpose" in name else {"padding_mode": "reflect"}
        theirs, ours = (getattr(each.nn, name)(2, 3, 2, **options) for each in (torch, polytap))
        ours.load_state_dict(theirs.state_dict())
        x = random(1, 2, *[3] * int(name[-2]))
        wanted = theirs.double()(exact(x)).detach()
        models = [torch.nn.Sequential(each) for each in (polytap.accelerate(theirs.float()), ours)]
        for model in models:
            model(x)
        cases[name] = *models, x, wanted
    torch.save(cases, SAVED)


@pytest.mark.parametrize("name", polytap.nn.__all__)
def test_they_load_and_run_on_polytap(name, launches):
    accelerated, ours, x, wanted = torch.load(SAVED, weights_only=False)[name]
    assert_close(accelerated(x), wanted)
    assert_close(ours(x), wanted)
    assert len(launches) == 2
    assert type(ours[0]) is getattr(polytap.nn, name)
    assert type(polytap.restore(accelerated)[0]) is getattr(torch.nn, name)


if __name__ == "__main__":
    save()
