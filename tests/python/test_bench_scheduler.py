"""The processes of the benchmark of models. They import this file, so it does without PyTorch."""

import os
import signal
import time

import scheduler
from scheduler import Activity, Scheduler, Task


def run(*tasks, seconds=60, turn_seconds=60):
    Scheduler(list(tasks), len(tasks), turn_seconds, lambda row: None).run(seconds)
    return [task.rows for task in tasks]


def task_of(function, steps, *arguments):
    return Task(function, arguments, {step: {} for step in steps})


def misbehave(link, steps):
    for step in steps:
        with link.attempt(step), link.turn():
            link.pause_all_others()
            if step == "raises":
                raise ValueError("no such layer")
            if step == "crashes":
                os.kill(os.getpid(), signal.SIGKILL)
            if step == "hangs":
                time.sleep(60)
            link.report(step, ms=1)


def cannot_start(link, steps):
    raise ImportError("no such library")


def test_a_step_that_goes_wrong_costs_one_row():
    steps = ["first", "raises", "crashes", "hangs", "last"]
    rows, others = run(task_of(misbehave, steps), task_of(cannot_start, "ab"), turn_seconds=2)
    assert rows == {
        "first": {"ms": 1},
        "raises": {"failure": "ValueError: no such layer"},
        "crashes": {"failure": "the process ended with status -9"},
        "hangs": {"failure": "it hung"},
        "last": {"ms": 1},
    }
    assert others == {step: {"failure": "ImportError: no such library"} for step in "ab"}


def tick(link, steps, activity, folder):
    link.now(activity)
    with link.attempt(steps[0]), (folder / steps[0]).open("wb", buffering=0) as file:
        while not (folder / "done").exists():
            file.write(b".")
            time.sleep(0.005)


def watch(link, steps, folder):
    files = [folder / "host", folder / "device"]

    def running():
        time.sleep(0.1)  # a signal takes a moment to arrive
        before = [file.stat().st_size for file in files]
        time.sleep(0.4)
        return [f.name for f, size in zip(files, before, strict=True) if f.stat().st_size > size]

    while not all(file.exists() for file in files):
        time.sleep(0.01)
    with link.attempt("watch"):
        with link.turn():
            link.report("watch", in_turn=running())
            link.pause_all_others()
            link.report("watch", alone=running())
        link.report("watch", afterwards=running())
    (folder / "done").touch()


def test_a_turn_pauses_the_devices_users_and_then_everybody(tmp_path):
    *_, rows = run(
        task_of(tick, ["host"], Activity.HOST, tmp_path),
        task_of(tick, ["device"], Activity.DEVICE, tmp_path),
        task_of(watch, ["watch"], tmp_path),
    )
    assert rows["watch"] == {"in_turn": ["host"], "alone": [], "afterwards": ["host", "device"]}


def compile_for_ever(link, steps):
    for step in steps:
        with link.attempt(step):
            with link.interruptible():
                time.sleep(60 * (step == "slow"))
            link.report(step, ms=1)
    link.report("quick", profiled=True)
    time.sleep(60)


def test_a_deadline_gives_up_compiles_and_keeps_the_rest(monkeypatch):
    monkeypatch.setattr(scheduler, "_WINDING_UP", 0.2)
    start = time.monotonic()
    (rows,) = run(task_of(compile_for_ever, ["quick", "slow", "never"]), seconds=5)
    assert rows == {"quick": {"ms": 1, "profiled": True}, "slow": {}, "never": {}}
    assert time.monotonic() - start < 30
