"""A faulty candidate for each check. Each must fail that check, and no other without cause."""

import math

import pytest
import torch
from checking import candidate_of, example, having, problem_of, small_problem, verdict_in_process

from polytap.check import _compare, _reference

DOUBLE = problem_of("x * 2")
LINEAR = problem_of("self.layer(x)", layer="torch.nn.Linear(6, 5)")


@pytest.fixture
def judge(tmp_path):
    def verdict(problem, *statements, **options):
        return verdict_in_process(tmp_path, problem, candidate_of(problem, *statements), **options)

    return verdict


def only_failure(verdict, name):
    assert not verdict["ok"]
    assert "milliseconds" not in verdict
    assert list(having("failed", verdict)) == [name]
    return having("failed", verdict)[name]


def test_worst_element_is_named(judge, monkeypatch):
    monkeypatch.setattr(_compare, "_PIECE", 5)
    verdict = judge(DOUBLE, "y = x * 2", "y[2, 3] += 7", "y[0, 1] += 0.01", "return y")
    check = having("failed", verdict)["own inputs"]
    assert check["worst"]["index"] == [2, 3]
    assert check["worst"]["got"] - check["worst"]["expected"] == pytest.approx(7)
    assert "2 of 24 elements" in check["detail"]


@pytest.mark.parametrize(
    ("name", "expression"),
    [
        ("signed inputs", "x.abs() * 2"),
        ("large inputs", "x.clamp(-6, 6) * 2"),
        ("small inputs", "x * 2 + 1e-5"),
    ],
)
def test_fault_that_the_own_inputs_hide(judge, name, expression):
    only_failure(judge(DOUBLE, f"return {expression}"), name)


def test_signs_do_not_follow_the_own_inputs(judge):
    problem = problem_of("x * 2", "torch.rand(40, 60)")
    assert "signed inputs" in having("failed", judge(problem, "return x.clamp(min=-0.5) * 2"))


def test_scale_applied_to_the_norms_weight_but_not_its_bias(judge):
    verdict = judge(
        small_problem("conv_norm_pool"),
        "norm = self.group_norm",
        "weight = norm.weight * self.scale.flatten()",
        "y = torch.group_norm(self.conv(x), norm.num_groups, weight, norm.bias)",
        "return self.maxpool(y).clamp(self.clamp_min, self.clamp_max)",
    )
    only_failure(verdict, "random parameters")


def test_holes_never_written(judge, device):
    verdict = judge(
        small_problem("deconv2d"),
        "y = right(x)",
        "out = torch.empty_like(y)",
        "out[:, :, 1::2] = y[:, :, 1::2]",
        "return out",
        device=device,
    )
    check = having("failed", verdict)["poisoned memory"]
    assert check["worst"] == {
        "output": 0,
        "index": [0, 0, 0, 0],
        "got": "nan",
        "expected": 0,
        "error": "inf",
    }
    assert f"({2 * 64 * 7 * 28:,} NaN)" in check["detail"]


def test_holes_cleared_only_once(judge):
    verdict = judge(
        problem_of("x.triu()"),
        "out = vars(self).setdefault('out', torch.zeros_like(x))",
        "return out.copy_(torch.where(torch.ones_like(x).triu() > 0, x, out))",
    )
    assert next(iter(having("failed", verdict))) == "poisoned memory"


def test_answer_remembered_by_address(judge, device):
    verdict = judge(
        DOUBLE,
        "seen = vars(self).setdefault('seen', {})",
        "return seen.setdefault((x.data_ptr(), x._version), (x, x * 2))[1].clone()",
        device=device,
    )
    assert next(iter(having("failed", verdict))) == "same address"


@pytest.mark.parametrize(
    "key",
    [
        "x.flatten()[:4]",
        "x.flatten()[[0, x.numel() // 2, -1]]",
        "x.flatten()[:: x.numel() // 100]",
        "x[:, 0]",
        "x[0].sum()[None]",
    ],
)
@pytest.mark.parametrize("expression", ["x * 2", "x.mean()"])
def test_answer_remembered_by_a_few_values(judge, key, expression):
    verdict = judge(
        problem_of(expression, "torch.rand(40, 60)"),
        "seen = vars(self).setdefault('seen', {})",
        f"return seen.setdefault(tuple({key}.tolist()), right(x)).clone()",
    )
    only_failure(verdict, "similar inputs")


def test_answer_remembered_past_a_change_of_parameters(judge):
    verdict = judge(
        LINEAR,
        "seen = vars(self).setdefault('seen', {})",
        "return seen.setdefault(str(x.tolist()), right(x)).clone()",
    )
    only_failure(verdict, "random parameters")


@pytest.mark.parametrize("inputs", ["torch.rand(4, 6)", "torch.arange(6000)"])
def test_remembered_answers_gain_no_time(judge, inputs):
    verdict = judge(
        problem_of("x * 2", inputs),
        "seen = vars(self).setdefault('seen', set())",
        "__import__('time').sleep(0 if str(x.tolist()) in seen else 0.005)",
        "seen.add(str(x.tolist()))",
        "return x * 2",
    )
    assert verdict["milliseconds"]["candidate"] >= 5


@pytest.mark.parametrize("buffers", [1, 2, 4])
def test_output_buffer_reused(judge, device, buffers):
    verdict = judge(
        DOUBLE,
        f"ring = vars(self).setdefault('ring', [torch.empty_like(x) for _ in range({buffers})])",
        "ring.append(ring.pop(0))",
        "return torch.mul(x, 2, out=ring[0])",
        device=device,
    )
    only_failure(verdict, "output kept")


@pytest.mark.parametrize("free_bytes", [2**30, 1], ids=["whole", "sliced"])
@pytest.mark.parametrize(
    "layer",
    [
        "torch.nn.utils.spectral_norm(torch.nn.Linear(6, 50))",
        "torch.nn.utils.parametrizations.spectral_norm(torch.nn.Linear(6, 50))",
    ],
)
def test_state_that_moves_between_calls(judge, monkeypatch, device, layer, free_bytes):
    monkeypatch.setattr(_reference, "free_bytes", lambda device: free_bytes)
    problem = problem_of("self.layer(x)", layer=layer)
    verdict = judge(problem, "return right(x)", device=device)
    assert verdict["ok"], verdict
    assert not having("warning", verdict)
    assert not judge(problem, "self.eval()", "return right(x)", device=device)["ok"]


def test_mutated_input(judge):
    verdict = judge(DOUBLE, "y = x * 2", "x[1, 2] = 0", "return y")
    assert "input 0 was changed, at [1, 2]" in only_failure(verdict, "inputs unchanged")["detail"]


def test_lazy_subclass(judge):
    verdict = judge(DOUBLE, "class Lazy(torch.Tensor): pass", "return (x * 2).as_subclass(Lazy)")
    assert "Lazy" in only_failure(verdict, "plain tensor")["detail"]


def test_work_dropped_once_timing_starts(judge):
    verdict = judge(
        DOUBLE,
        "self.calls = getattr(self, 'calls', 0) + 1",
        "return x * 2 if self.calls < 25 else x",
    )
    only_failure(verdict, "repeated calls")


@pytest.mark.parametrize(
    ("expression", "returned"),
    [
        ("(x * 2).flatten()", "float32 [24]"),
        ("x.double() * 2", "float64 [4, 6]"),
        ("None", "no tensor"),
    ],
)
def test_wrong_form(judge, expression, returned):
    detail = having("failed", judge(DOUBLE, f"return {expression}"))["own inputs"]["detail"]
    assert detail.startswith(f"returns {returned}")
    assert detail.endswith("for float32 [4, 6] on cpu")


def test_exception_names_its_line(judge):
    check = only_failure(judge(DOUBLE, "return x.no_such_method()"), "own inputs")
    assert "AttributeError" in check["detail"]
    assert check["source"] == "return x.no_such_method()"


def test_one_shape_only_is_a_warning(judge):
    verdict = judge(DOUBLE, "assert len(x) == 4, 'four only'", "return x * 12 / x.shape[1]")
    warnings = having("warning", verdict)
    assert verdict["ok"]
    assert list(warnings) == ["other batch size", "other spatial size"]
    assert "four only" in warnings["other batch size"]["detail"]
    assert "for [4, 3]" in warnings["other spatial size"]["detail"]


@pytest.mark.parametrize(("expression", "timed"), [("x @ x.T", True), ("x * 2", False)])
def test_polytap_is_timed_only_where_it_runs(judge, expression, timed):
    verdict = judge(problem_of(expression), "return right(x)")
    assert ("polytap" in verdict["milliseconds"]) == timed


def test_tolerance_can_be_set(judge):
    assert not judge(DOUBLE, "return x * 2.002")["ok"]
    assert judge(DOUBLE, "return x * 2.002", tolerance=1e-2)["ok"]


def test_tiny_outputs_do_not_pass_as_zeros(judge):
    assert "own inputs" in having("failed", judge(problem_of("x * 1e-9"), "return x * 0"))


def test_parameters_under_other_names(tmp_path):
    renamed = LINEAR.replace("self.layer", "self.other").replace("class Model", "class ModelNew")
    assert "random parameters" in having("passed", verdict_in_process(tmp_path, LINEAR, renamed))

    hidden = renamed.replace("Linear(6, 5)", "Linear(6, 5).forward")
    check = only_failure(verdict_in_process(tmp_path, LINEAR, hidden), "random parameters")
    assert "layer.weight, layer.bias" in check["detail"]


@pytest.mark.parametrize(
    ("problem", "status", "name"),
    [
        (problem_of("x.log()"), "warning", "signed inputs"),
        (problem_of("(x * x).sin()", "torch.rand(4, 6) * 3"), "warning", "large inputs"),
        (problem_of("self.layer(x)", layer="torch.nn.Dropout()"), "warning", "training mode"),
        (problem_of("x.relu_()"), "passed", "inputs unchanged"),
        (
            problem_of("vars(self).setdefault(str(x.shape), x.clone()).copy_(x)"),
            "passed",
            "output kept",
        ),
        (problem_of("torch.binary_cross_entropy_with_logits(x, x).sum()"), "passed", "own inputs"),
        (problem_of("torch.nn.BCELoss()(x, x.round())"), "skipped", "signed inputs"),
        (problem_of("x.argmax(1), x.sum()"), "passed", "signed inputs"),
        (
            problem_of("self.layer(x)", "torch.randint(9, (4, 6))", "torch.nn.Embedding(9, 3)"),
            "passed",
            "same address",
        ),
        (problem_of("self.layer(x)", layer="torch.nn.BatchNorm1d(6)"), "passed", "own inputs"),
    ],
)
def test_pytorch_itself_is_never_wrong(judge, problem, status, name):
    verdict = judge(problem, "return right(x)")
    assert verdict["ok"], verdict
    assert name in having(status, verdict)


@pytest.mark.parametrize("name", ["conv_norm_pool", "matmul"])
def test_short_of_memory_the_reference_is_sliced(tmp_path, monkeypatch, device, name):
    monkeypatch.setattr(_reference, "free_bytes", lambda device: 60_000)
    problem = small_problem(name).replace("m, n = 48, 48", "m, n = 32, 200")  # A and B look alike
    verdict = verdict_in_process(tmp_path, problem, example(name), device)
    assert verdict["reference"] == "float64, in slices of the batch"
    assert verdict["ok"], verdict
    assert not having("warning", verdict)


def test_samples_that_depend_on_each_other_are_not_sliced(judge, monkeypatch):
    monkeypatch.setattr(_reference, "free_bytes", lambda device: 1)
    verdict = judge(problem_of("x.cumsum(0)"), "return right(x)")
    assert (verdict["ok"], verdict["reference"]) == (True, "float32 with TF32 off")


@pytest.mark.parametrize(
    ("got", "expected", "wrong"),
    [
        (math.nan, 1, 1),
        (math.inf, 1, 1),
        (1, math.inf, 1),
        (-math.inf, math.inf, 1),
        (math.nan, math.inf, 1),
        (1e-30, 0, 1),
        (math.inf, math.inf, 0),
        (0, 0, 0),
    ],
)
def test_values_that_are_not_finite(got, expected, wrong):
    got, expected = torch.tensor([[got, 0.0], [expected, 0.0]])
    assert _compare.compare([got], [expected], 1e-4).wrong == wrong


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("before", "after", "failure"),
    [
        ("pass", "pass", "side stream reads"),
        ("pass", "default.synchronize()", "side stream reads"),
        ("current.synchronize()", "pass", "side stream writes"),
        ("default.wait_stream(current)", "current.wait_stream(default)", None),
    ],
)
def test_kernel_on_the_default_stream(judge, before, after, failure):
    verdict = judge(
        DOUBLE,
        "y = torch.empty_like(x)",
        "current, default = torch.cuda.current_stream(), torch.cuda.default_stream()",
        before,
        "with torch.cuda.stream(default): torch.mul(x, 2, out=y)",
        after,
        "return y",
        device="cuda",
    )
    assert verdict["ok"] == (failure is None), verdict
    assert set(having("failed", verdict)) <= {"side stream reads", "side stream writes"}
    assert verdict["ok"] or failure in having("failed", verdict)
