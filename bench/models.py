"""Checks and times whole models on polytap and on PyTorch. Exits with 1 if a row is wrong or fails.

The models compile side by side, a process for each model and layout, and are timed one at a time.
"""

import argparse
import contextlib
import importlib.metadata
import math
import os
import re
import signal
import sys
import tempfile
import time
from pathlib import Path

import torch

import model_figures
import model_tasks
import records
import zoo
from machine import MODES, name_and_software
from model_figures import PEERS
from model_tasks import Settings
from records import Record
from scheduler import Scheduler, Task
from subject import LAYOUTS, layouts_of
from ways import ABSENT, WAYS

_LIBRARIES = ("transformers", "diffusers", "timm", "monai")
_TURN_SECONDS = {"cuda": 90, "cpu": 1800}  # for checking or timing one way
_HOST_BOUND = ("hifigan_short", "resnet50")  # where torch.compile's own time is worth measuring


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", default="", metavar="REGEX", help=f"among {', '.join(zoo.MODELS)}")
    add("--ways", nargs="+", default=list(WAYS), choices=list(WAYS), help="in the order to run")
    add("--no-peer", action="store_true", help="time polytap's ways alone")
    add("--against", type=Path, metavar="FILE", help="reuse that run's peers, and compare with it")
    add("--layouts", nargs="+", default=LAYOUTS, choices=LAYOUTS, help="of 2-D and 3-D models")
    add("--mode", choices=list(MODES), help="default: the model's own on a GPU, fp32 on a CPU")
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    add("--size", choices=["full", "cpu", "small"], help="default: full on a GPU, cpu on a CPU")
    add("--repeats", type=int, default=7, help="the fewest timed calls; default: 7")
    add("--jobs", type=int, help="processes at once; default: 1.25 a core on a GPU, else 1")
    add("--deadline", type=float, default=math.inf, metavar="SECONDS", help="stop by then")
    add("--no-first-call", action="store_true", help="skip hifigan's time to its first result")
    add("--no-new-lengths", action="store_true", help="skip hifigan_short at changing lengths")
    add("--report", action="store_true", help="also print polytap.report and trace's explain()")
    add("--json", type=Path, metavar="FILE", help="also write the results there, as they arrive")
    options = parser.parse_args()
    try:
        pattern, device = re.compile(options.only), torch.device(options.device)
        if options.against and options.json and options.against.resolve() == options.json.resolve():
            raise ValueError(f"--json would overwrite {options.against}")
        options.against = options.against and records.read(options.against)
    except (re.error, RuntimeError, OSError, ValueError) as error:
        parser.error(str(error))
    on_gpu = device.type == "cuda"
    if device.type != "cpu" and not (on_gpu and (device.index or 0) < torch.cuda.device_count()):
        parser.error(f"there is no device {options.device!r}")
    options.device = torch.device("cuda", device.index or 0) if on_gpu else device
    options.size = options.size or ("full" if on_gpu else "cpu")
    names = list(zoo.CPU_SIZES if options.size == "cpu" else zoo.MODELS)
    options.names = [name for name in names if pattern.search(name)]
    if not options.names:
        parser.error(f"{options.only!r} matches none of --size {options.size}: {', '.join(names)}")
    if options.jobs is None:  # many of a GPU's processes are waiting for a turn at any time
        options.jobs = 1 + len(os.sched_getaffinity(0)) * 5 // 4 if on_gpu else 1
    for name in ("repeats", "jobs", "deadline"):
        if not vars(options)[name] > 0:
            parser.error(f"--{name} is {vars(options)[name]}, but must be positive")
    return options


def settings_of(name: str, options: argparse.Namespace) -> Settings:
    entry, size = zoo.MODELS[name], options.size
    own_mode = "bf16" if entry.dtype == torch.bfloat16 else "tf32"
    mode = options.mode or (own_mode if options.device.type == "cuda" else "fp32")
    sizes = zoo.CPU_SIZES[name] if size == "cpu" else entry.sizes
    sizes = entry.small_sizes if size == "small" else sizes
    return Settings(
        name,
        size == "small",
        sizes,
        options.device,
        mode,
        LAYOUTS[0],
        options.repeats,
        options.report,
    )


def label_of(settings: Settings) -> Record:
    sizes = "x".join(map(str, settings.sizes))
    return {
        "model": settings.name + " (small)" * settings.small,
        "input": sizes,
        "mode": settings.mode,
    }


def ways_task(settings: Settings, ways: list[str]) -> Task:
    left_out = ["trace"] if zoo.MODELS[settings.name].training else []
    left_out += [] if settings.name in _HOST_BOUND else ["nothing"]
    label = label_of(settings) | {"layout": settings.layout}
    rows = {way: label | {"way": way} for way in ways if way not in left_out}
    return Task(model_tasks.time_ways, (settings,), rows)


def new_lengths_task(settings: Settings, ways: list[str]) -> Task:
    label = label_of(settings) | {"measure": "new lengths"}
    rows = {way: label | {"way": way} for way in ways if way in ("trace", "backend")}
    return Task(model_tasks.time_new_lengths, (settings,), rows)


def first_result_task(settings: Settings, way: str, scratch: Path) -> Task:
    label = label_of(settings) | {"measure": "first result", "way": way}
    rows = {cache: label | {"cache": cache} for cache in ("empty", "full")}
    return Task(model_tasks.time_first_result, (settings, way, str(scratch / way)), rows)


def tasks_of(options: argparse.Namespace, scratch: Path) -> list[Task]:
    """Every model once, the slowest to compile first. Then what a deadline may cut off."""
    ways, first, later = options.ways, list[Task](), list[Task]()
    for name in options.names:
        settings, layouts = settings_of(name, options), layouts_of(name)
        layouts = tuple(each for each in layouts if each in options.layouts) or layouts
        *others, preferred = (ways_task(settings._replace(layout=each), ways) for each in layouts)
        first.append(preferred)
        later = others + later
        if name == "hifigan_short" and not options.no_new_lengths:
            first.append(new_lengths_task(settings, ways))
        if name == "hifigan" and options.device.type == "cuda" and not options.no_first_call:
            first += [first_result_task(settings, "trace", scratch)] * ("trace" in ways)
            later += [first_result_task(settings, "accelerate", scratch)] * ("accelerate" in ways)
    return first + later


def earlier_rows(options: argparse.Namespace, facts: Record) -> list[Record]:
    """Those of --against, unless anything but polytap has changed since."""

    def conditions(run: Record) -> str:
        return f"{run['device']};{run['software'].partition(',')[2]}"

    if not options.against:
        return []
    if conditions(options.against) != conditions(facts):
        print(f"--against is ignored, since it ran on {conditions(options.against)}", flush=True)
        return []
    return [row for row in options.against["rows"] if "model" in row]


def leave_out_known(tasks: list[Task], earlier: list[Record], no_peer: bool) -> list[Record]:
    """Takes from the tasks the steps that need no run, and returns the rows that stand for them."""
    good = [row for row in earlier if "ms" in row and not {"failure", "disturbed"} & row.keys()]
    recorded = {model_figures.identity(row): row for row in good if row["way"] in PEERS}
    known = []
    for task in tasks:
        for step, row in list(task.rows.items()):
            if row["way"] in ABSENT:
                known.append(row | {"missing": "absent"})
            elif reused := recorded.get(model_figures.identity(row)):
                known.append(reused | {"reused": True})
            elif no_peer and row["way"] in PEERS:
                known += [row | {"missing": "left out"}] * bool(recorded)
            else:
                continue
            del task.rows[step]
    return known


def facts_of(device: torch.device) -> Record:
    card, software = name_and_software(device)
    for library in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            software += f", {library} {importlib.metadata.version(library)}"
    return {"device": card, "on_gpu": device.type == "cuda", "software": software}


def has_result(row: Record) -> bool:
    return bool({"ms", "seconds", "failure", "refusal"} & row.keys())


def progress(row: Record) -> str:
    what = [row["model"], *(row[key] for key in ("layout", "measure", "cache") if key in row)]
    units = {"ms": "ms", "seconds": "s"}
    results = [f"{row[key]:.3f} {unit}" for key, unit in units.items() if key in row]
    if "failure" in row:
        results.append("FAILED " + row["failure"].partition("\n")[0][:200])
    if "refusal" in row:
        results.append("refused: " + row["refusal"][:200])
    return f"{', '.join(what):<32} {row['way']:<11} {' '.join(results)}"


def main() -> int:
    start, options = time.monotonic(), read_options()
    facts = facts_of(options.device)
    print(f"{facts['device']}; {facts['software']}", flush=True)
    earlier = earlier_rows(options, facts)
    # Inductor would start a compiler for each core in every process.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")
    os.environ.setdefault("PYTHONWARNINGS", "ignore")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that no paused process is left

    with tempfile.TemporaryDirectory() as scratch:
        tasks = tasks_of(options, Path(scratch))
        known = leave_out_known(tasks, earlier, options.no_peer)
        rows = [row for task in tasks for row in task.rows.values()]
        shown = set[str]()

        def results() -> list[Record]:
            return known + [row if has_result(row) else row | {"missing": "late"} for row in rows]

        def save() -> None:
            if options.json:
                records.write(options.json, facts, results())

        def changed(row: Record) -> None:
            if (line := progress(row)) not in shown:
                shown.add(line)
                print(f"{time.monotonic() - start:4.0f} s  {line}", flush=True)
            save()

        save()
        tasks = [task for task in tasks if task.rows]
        scheduler = Scheduler(tasks, options.jobs, _TURN_SECONDS[options.device.type], changed)
        scheduler.run(options.deadline - (time.monotonic() - start))

    tables = [*model_figures.in_full(results()), model_figures.beside(results(), earlier)]
    print("", *filter(None, tables), sep="\n\n")
    if late := sum(not has_result(row) for row in rows):
        print(f"\nThe deadline left {late} of {len(rows)} rows unmeasured.")
    return int(any("failure" in row for row in rows))


if __name__ == "__main__":
    sys.exit(main())
