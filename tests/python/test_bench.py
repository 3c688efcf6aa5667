import contextlib
import json
import math
import os
import subprocess
import sys
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import pytest
import torch

import calls
import gradients
import machine
import measure
import run
import workloads
from check import check
from polytap._launch import launch
from slow import slow

BENCH = Path(workloads.__file__).parent
CPU = torch.device("cpu")


def first(line):
    return workloads.read(line)[0]


def verdict(workload, spoil=lambda output: output):
    call, tensors = calls.ours(workload.layer), workload.random_tensors(torch.float32, CPU)
    return check(workload.layer, "fp32", lambda *given: spoil(call(*given)), tensors)


@pytest.mark.parametrize(
    "line",
    [
        "conv input=2x4x9x9 out=6 kernel=3 layout=channels_last bias",
        "conv input=2x4x30 out=6 kernel=3 padding=2 padding_end=0 padding_mode=reflect",
        "conv input=2x4x30 out=6 kernel=3 before=leaky_relu(0.1) then=residual,relu,avg_pool(3,2)",
        "conv_transpose input=2x4x9 out=6 kernel=4 stride=3 padding=1 padding_end=-1 bias",
        "conv input=2x4x9x9 out=6 kernel=3 bias then=group_norm(2),scale,max_pool(2),clamp(0,1)",
        "matmul batch=2 m=5 k=3 n=7 then=shift,multiply(2)",
        "conv input=9x1x600000 out=1 kernel=2 then=residual",
        "matmul m=3000 k=2 n=3000 then=scale",
    ],
)
def test_layer_text_means_the_same_to_both_libraries(line):
    error, bound = verdict(first(line))
    assert 0 < error <= bound == 2e-6


def test_a_reference_in_pieces_counts_each_channel_and_the_bias_once(monkeypatch):
    monkeypatch.setattr("check._UNFOLDED_ELEMENTS", 2 * 2 * 30 * 3)  # two channels of five
    error, bound = verdict(first("conv input=2x5x30 out=6 kernel=3 padding=1 bias"))
    assert 0 < error <= bound == 2e-6


@pytest.mark.parametrize(("roundings", "passes"), [(0, True), (1, True), (2, False)])
def test_the_check_allows_one_rounding_after_before_steps_and_no_other(roundings, passes):
    def call(x, weight, bias):
        x = torch.tanh(x.double())
        x = x.bfloat16().double() if roundings > 0 else x
        y = torch.conv1d(x, weight.double())
        y = y.bfloat16().double() if roundings > 1 else y
        return (y + bias.double()[:, None]).bfloat16()

    workload = first("conv input=2x16x300 out=8 kernel=3 bias before=tanh")
    error, bound = check(workload.layer, "bf16", call, workload.random_tensors(torch.bfloat16, CPU))
    assert (error <= bound) == passes


@pytest.mark.parametrize("steps", ["before=snake", "before=scale then=residual", "then=shift"])
def test_the_check_passes_16_bit_layers_whose_steps_have_operands(steps):
    workload = first(f"conv_transpose input=3x8x200 out=4 kernel=4 stride=2 bias {steps}")
    tensors = workload.random_tensors(torch.bfloat16, CPU)
    error, bound = check(workload.layer, "bf16", calls.ours(workload.layer), tensors)
    assert 0 < error <= bound < 2e-3


def test_the_check_catches_wrong_and_unwritten_elements():
    def spoil_one(row, value):
        return lambda output: output.index_put_((torch.tensor(row), torch.tensor(0)), value)

    workload = first("matmul m=3000 k=2 n=3000")
    error, bound = verdict(workload, spoil_one(2999, torch.tensor(9.0)))
    assert error > bound
    assert math.isnan(verdict(workload, spoil_one(1, torch.tensor(math.nan))).error)
    assert math.isnan(verdict(workload, torch.empty_like).error)


@pytest.mark.parametrize(
    ("line", "sizes"),
    [
        ("conv input=32x4x9 out=16 kernel=3", [(4, 4, 9), (16, 4, 3)]),
        ("conv input=3x4x9 out=16 kernel=3", [(1, 4, 9), (16, 4, 3)]),
        ("conv input=0x4x9 out=16 kernel=3", [(0, 4, 9), (16, 4, 3)]),
        ("matmul batch=16 m=9000 k=9000 n=9000", [(4, 9000, 8192), (4, 8192, 9000)]),
    ],
)
def test_cpu_sizes(line, sizes):
    assert [shape.sizes for shape in first(line).fit_cpu().shapes[:2]] == sizes


def test_every_workload_file_reads():
    counts = {path.stem: len(workloads.read(str(path))) for path in BENCH.glob("*.txt")}
    assert counts["flagship"] == 5
    assert min(counts.values()) > 0


def test_bad_text_names_its_line(tmp_path):
    (tmp_path / "layers.txt").write_text("# fine\nconv input=1x1x9 out=1 kernal=3\n")
    with pytest.raises(ValueError, match=r"layers\.txt:2: .*kernal"):
        workloads.read(str(tmp_path / "layers.txt"))


def test_channels_last_converts_the_tensors_of_both_sides(monkeypatch):
    timed = []

    def watch(call):
        def watched(x, weight, bias):
            timed.append([t.is_contiguous(memory_format=torch.channels_last) for t in (x, weight)])
            return call(x, weight, bias)

        return watched

    ours, pytorch = calls.ours, calls.pytorch
    monkeypatch.setattr(calls, "ours", lambda layer: watch(ours(layer)))
    monkeypatch.setattr(calls, "pytorch", lambda layer: watch(pytorch(layer)))
    monkeypatch.setattr(
        measure,
        "clock_in_turn",
        lambda all_, *_: {who: (call(), timed[-1])[1] for who, call in all_.items()},
    )
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    row = measure.Row(first("conv input=2x4x9x9 out=6 kernel=3 bias"), "fp32")
    cpu = machine.Machine(CPU, "", "", 1, {"fp32": 1})
    result = measure.measure(cpu, row, ["pytorch", "channels-last"], 9)
    assert result.timings == {
        "polytap": [False, False],
        "polytap channels-last": [True, True],
        "pytorch": [False, False],
        "channels-last": [True, True],
    }


def test_a_cpu_that_slows_down_does_so_for_both_sides(monkeypatch):
    now, made = [0.0], []

    def work(amount):
        made.append(amount)
        now[0] += amount * (1 if len(made) <= 16 else 10)

    monkeypatch.setattr(machine.time, "perf_counter", lambda: now[0])
    found = machine.clock_in_turn({"a": lambda: work(1), "b": lambda: work(2)}, CPU, 15)
    assert (found["a"].seconds, found["b"].seconds) == (10, 20)


def test_a_worker_that_dies_is_replaced():
    with contextlib.closing(run.Worker()) as worker:
        before = worker.call(os.getpid)
        with pytest.raises(BrokenProcessPool):
            worker.call(os._exit, 1)
        assert worker.call(os.getpid) not in (before, os.getpid())


@pytest.fixture
def in_this_process(monkeypatch, capsys):
    """Without the seconds that it takes to start two processes and to measure the floor's rates."""

    def status_and_output(command):
        monkeypatch.setattr(sys, "argv", list(map(str, command)))
        monkeypatch.setattr(run.Worker, "call", lambda _, function, *given: function(*given))
        monkeypatch.setattr(machine, "clock", lambda *_: machine.Timing(0.1, None))
        monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
        torch.set_deterministic_debug_mode("default")
        return run.main(), capsys.readouterr().out

    return status_and_output


@pytest.fixture
def as_a_command():
    def status_and_output(command):
        finished = subprocess.run([sys.executable, *command], stdout=subprocess.PIPE, text=True)
        return finished.returncode, finished.stdout

    return status_and_output


@pytest.mark.parametrize("how", ["in_this_process", pytest.param("as_a_command", marks=slow)])
def test_a_failing_row_does_not_stop_the_rest(tmp_path, request, how):
    rows = ["bad: conv input=1x2x3 out=2 kernel=5", "good: conv input=8x16x9000 out=16 kernel=5"]
    options = ["--device", "cpu", "--explain", "--json", tmp_path / "results.json"]
    status, output = request.getfixturevalue(how)([BENCH / "run.py", *rows, *options])
    assert status == 1
    assert "1 of 2 right" in output
    bad, good = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert "empty" in bad["failure"]
    assert ("on 1 thread" in good["explanation"]) == (torch.get_num_threads() == 1)
    assert good["error"] <= 2e-6
    assert good["timings"].keys() == {"polytap", "pytorch"}


@pytest.mark.parametrize(
    "line",
    [
        "conv input=2x12x9x7 out=18 kernel=3x2 stride=2x1 groups=2",
        "conv input=2x6x30 out=6 kernel=3 groups=6",
        "conv_transpose input=2x10x9 out=7 kernel=4 stride=3 padding=1",
    ],
)
def test_one_wrong_element_of_a_gradient_shows_against_float64(line):
    layer, tensors = gradients.as_gradient(first(line), "fp32", CPU)
    found = launch(layer, (*tensors[:2], None, tensors[2]))
    assert gradients.mixed_error(layer, tensors, found) < 2e-6
    found[-1, -1, ..., -1] += found.std()
    assert gradients.mixed_error(layer, tensors, found) > 2e-3


def test_a_channels_last_workload_has_the_strides_that_pytorch_converts_to():
    workload = first("conv input=2x3x5x7 out=4 kernel=3 bias then=residual")
    place = torch.float32, torch.device("cpu")
    given, last = workload.random_tensors(*place), workload.channels_last().random_tensors(*place)
    wanted = [machine.channels_last(each) if each.dim() == 4 else each for each in given]
    assert [each.stride() for each in last] == [each.stride() for each in wanted]
