import runpy

import pytest
import torch
from checking import EXAMPLES, SMALL, example, having, small_problem, verdict_in_process

from polytap.check.__main__ import _lines
from support import assert_close


@pytest.mark.parametrize("name", SMALL)
def test_example_is_right_and_timed(tmp_path, device, name):
    """At full size on a GPU."""
    problem = small_problem(name) if device == "cpu" else (EXAMPLES / f"{name}.py").read_text()
    verdict = verdict_in_process(tmp_path, problem, example(name), device)
    print(*_lines(verdict), sep="\n")
    assert verdict["ok"], verdict
    assert not having("warning", verdict)
    assert set(having("skipped", verdict)) == ({"random parameters"} if name == "matmul" else set())
    assert verdict["reference"].startswith("float64")
    assert list(verdict["milliseconds"]) == ["candidate", "pytorch", "polytap"]
    assert min(verdict["milliseconds"].values()) > 0


@pytest.mark.parametrize(
    ("name", "arguments", "sizes"),
    [
        ("deconv2d", (6, 9, (2, 3), (3, 1), (0, 1), (2, 2), 3, True), (2, 6, 5, 7)),
        ("deconv2d", (2, 3, (3, 1)), (1, 2, 4, 4)),
        ("conv1d", (6, 4, 5, 2, 3, 2, 2, True), (2, 6, 31)),
        ("deconv3d", (3, 2, 2, 3, 1, 2, True), (2, 3, 3, 4, 5)),
        *[
            ("conv_norm_pool", (3, 6, 2, 3, scale_shape, pool, -0.7, 0.9), (2, 3, 8, 7))
            for scale_shape, pool in [
                ((6, 1, 1), 2),
                ((1, 6, 1, 1), (3, 2)),
                ((), 1),
                ((6,), 2),
                ((6, 7, 6), 3),
            ]
        ],
    ],
)
def test_example_takes_other_arguments(name, arguments, sizes):
    model = runpy.run_path(str(EXAMPLES / f"{name}.py"))["Model"](*arguments)
    model_new = runpy.run_path(str(EXAMPLES / f"{name}_new.py"))["ModelNew"](*arguments)
    x = torch.randn(sizes)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_()
        model_new.load_state_dict(model.state_dict())
        assert_close(model_new(x), model.double()(x.double()))
