"""The benchmark of whole models: its check, its plan of work and its tables."""

import json
import math
import sys
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import meters
import model_figures
import models
import zoo
from records import ROOT
from scheduler import Link
from slow import slow_on_cpu
from subject import Subject
from support import output_of
from ways import WAYS


@pytest.fixture
def subject_of():
    def make(training):
        model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Tanh(), nn.Conv2d(8, 4, 3)).train(training)
        return Subject(model, torch.randn(3, 3, 9, 9), torch.device("cpu"), "fp32", "channels-last")

    with torch.enable_grad():
        yield make
    torch.backends.cudnn.deterministic = False


@pytest.mark.parametrize("training", [False, True])
def test_the_check_tells_right_from_slightly_wrong(subject_of, training):
    subject = subject_of(training)
    model = subject.model
    assert subject.x.stride(1) == model[0].weight.stride(1) == 1
    assert 0 < subject.error(model, model) <= subject.bound < 3e-6
    assert subject.error(lambda x: model(x) * 1.0001, model) > subject.bound


def test_nan_in_any_sample_fails(subject_of):
    subject = subject_of(False)
    output = subject.model(subject.x)
    output[1, 0, 0, 0] = math.nan
    assert math.isnan(subject.error_of(output))


def test_busy_time_counts_overlapping_kernels_once():
    launches = [
        meters.Launch("void at::(anonymous namespace)::add<float>(int)", 3000, 8000),
        meters.Launch("pt_gemm", 0, 4000),
        meters.Launch("pt_gemm", 1000, 2000),
        meters.Launch("pt_gemm", 10000, 12000),
    ]
    assert meters.summarise(launches, calls=1) == {
        "busy_ms": 10,
        "launches": 4,
        "kernels": {"pt_gemm": {"ms": 7, "launches": 3}, "add": {"ms": 5, "launches": 1}},
    }


def options_of(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["models.py", "--device", "cpu", *map(str, arguments)])
    return models.read_options()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only", "resnet50"], "'resnet50' matches none of --size cpu"),
        (["--only", "("], "unterminated"),
        (["--deadline", "nan"], "--deadline is nan"),
        (["--device", "cuda:99"], "no device 'cuda:99'"),
        (["--against", "none.json"], "none.json"),
        (["--against", "a.json", "--json", "./a.json"], "would overwrite a.json"),
    ],
)
def test_bad_usage(monkeypatch, capsys, arguments, message):
    with pytest.raises(SystemExit):
        options_of(monkeypatch, *arguments)
    assert message in capsys.readouterr().err


def test_every_model_starts_before_any_second_layout(monkeypatch, tmp_path):
    tasks = models.tasks_of(options_of(monkeypatch, "--size", "full"), tmp_path)
    rows = [task.rows["backend"] for task in tasks if "layout" in task.rows["backend"]]
    assert [row["model"] for row in rows[: len(zoo.MODELS)]] == list(zoo.MODELS)
    assert [row["layout"] for row in rows[len(zoo.MODELS) :]] == ["contiguous"] * 9


def dac(way, **fields):
    label = {"model": "dac", "input": "1x1024x43", "mode": "fp32", "layout": "contiguous"}
    return label | {"way": way, "error": 1e-7} | fields


def test_only_good_times_of_peers_are_reused(monkeypatch, tmp_path):
    options = options_of(monkeypatch, "--only", "dac", "--ways", "backend", "eager", "inductor")
    (task,) = models.tasks_of(options, tmp_path)
    earlier = [dac("backend", ms=1), dac("eager", ms=3), dac("inductor", ms=2, disturbed=True)]
    assert models.leave_out_known([task], earlier, False) == [dac("eager", ms=3, reused=True)]
    assert list(task.rows) == ["backend", "inductor"]


@pytest.mark.parametrize(
    ("device", "software", "reused"),
    [
        ("H100", "polytap 0.1.0, PyTorch 2.11", True),
        ("H200", "polytap 0.2.0, PyTorch 2.11", False),
        ("H100", "polytap 0.2.0, PyTorch 2.12", False),
    ],
)
def test_nothing_is_reused_from_other_conditions(monkeypatch, device, software, reused):
    options = options_of(monkeypatch)
    options.against = {"device": device, "software": software, "rows": [dac("eager", ms=3)]}
    facts = {"device": "H100", "software": "polytap 0.2.0, PyTorch 2.11"}
    assert bool(models.earlier_rows(options, facts)) == reused


def test_a_model_that_trace_refuses_is_no_failure():
    link, rows = Link.__new__(Link), []
    link._pipe = SimpleNamespace(send=rows.append)
    with link.attempt("step"):
        WAYS["trace"](nn.Softmax(1), torch.ones(2, 3))
    row = rows[1][2]
    assert models.has_result(row)
    assert (row["missing"], "failure" in row) == ("refused", False)


def test_tables_name_the_peer_and_the_gaps():
    kernels = {"pt_gemm": {"ms": 1.5, "launches": 30}}
    rows = [
        dac("trace", ms=2, busy_ms=1.6, kernels=kernels, megabytes=7, kept_megabytes=2),
        dac("backend", ms=1, failure="wrong"),
        dac("accelerate", missing="late"),
        dac("eager", ms=9, graph_ms=6, reused=True),
        dac("inductor", missing="late"),
    ]
    ways, by_kernel, *_, summary = model_figures.in_full(rows)
    assert summary.endswith("| eager, CUDA graph | 6.00 | 2.00 | **failed** | late | 3.00 | 1 |")
    assert "| 1.60 | 1.25 |" in ways
    assert "9.00 (reused)" in ways
    assert "`pt_gemm` 1.50 (30)" in by_kernel
    before = [dac("accelerate", ms=5, megabytes=12)]
    assert model_figures.beside(rows, before).endswith("| dac | 2.00 | 5.00 | 2.50 | 9 | 12 |")
    assert model_figures.latest([*before, rows[2]]) == before


@slow_on_cpu
def test_a_whole_run(tmp_path, device):
    pytest.importorskip("transformers")
    options = ["--device", device, "--size", "small", "--only", "hifigan_(short|clips)"]
    ways = ["--ways", "eager", "accelerate", "--json", tmp_path / "run.json"]
    output_of(sys.executable, ROOT / "bench/models.py", *options, *ways)
    rows = json.loads((tmp_path / "run.json").read_text())["rows"]
    assert len(rows) == 4
    for row in rows:
        assert row["ms"] > 0
        assert row["error"] <= row["bound"]
        assert (row.get("busy_ms", 0) > 0) == (device == "cuda")
    assert sum("graph_ms" in row for row in rows) == (device == "cuda")


def test_the_chart_keeps_each_mode_of_a_model():
    times = {("bf16", "eager"): 6, ("bf16", "trace"): 2, ("fp16", "eager"): 8, ("fp16", "trace"): 4}
    rows = [
        {"model": "m", "input": "1", "mode": mode, "way": way, "ms": ms}
        for (mode, way), ms in times.items()
    ]
    wanted = {"m in bf16": {"polytap.trace": 3}, "m in fp16": {"polytap.trace": 2}}
    assert model_figures.speed_ups(rows) == wanted
