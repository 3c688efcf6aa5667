"""Whole models from transformers and timm, with default configurations and random weights.

Each runs four ways, in float32 with PyTorch's defaults: eager, torch.compile's Inductor,
polytap.accelerate and torch.compile(backend="polytap"). Results are checked before they are timed.
"""

import argparse
import contextlib
import copy
import importlib.metadata
import multiprocessing
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

import polytap
import records
from machine import name_and_software

Row = records.Record


def _transformers(name: str, configuration: str) -> Any:
    library = importlib.import_module("transformers")
    return getattr(library, name)(getattr(library, configuration)())


def _timm(name: str) -> Any:
    return importlib.import_module("timm").create_model(name)


# How to build each, and its input's sizes on a GPU and on a CPU.
MODELS: dict[str, tuple[Callable[[], Module], tuple[int, ...], tuple[int, ...]]] = {
    "hifigan": (
        lambda: _transformers("SpeechT5HifiGan", "SpeechT5HifiGanConfig"),
        (8, 625, 80),
        (1, 100, 80),
    ),
    "wav2vec2": (
        lambda: _transformers("Wav2Vec2Model", "Wav2Vec2Config").feature_extractor,
        (8, 160000),
        (1, 32000),
    ),
    "dac": (lambda: _transformers("DacModel", "DacConfig").decoder, (4, 1024, 430), (1, 1024, 20)),
    "mobilenet": (lambda: _timm("mobilenetv2_100"), (64, 3, 224, 224), (8, 3, 224, 224)),
}

WAYS: dict[str, Callable[[Module, Tensor], Any]] = {
    "eager": lambda model, x: model,
    "inductor": lambda model, x: torch.compile(model),
    "accelerate": lambda model, x: polytap.accelerate(model, x),
    "backend": lambda model, x: torch.compile(model, backend="polytap"),
}
RIVALS = {"accelerate": "eager", "backend": "inductor"}


def build(name: str, device: str) -> tuple[Module, Tensor]:
    make, *sizes = MODELS[name]
    torch.manual_seed(0)
    model = make().eval().to(device)
    x = torch.randn(sizes[device == "cpu"], device=device)
    _keep_signals_alive(model, x[:1])
    return model, x


def _keep_signals_alive(model: Module, x: Tensor) -> None:
    """With default weights a signal dies out in a deep model, and any result would pass the check.
    So norms get random parameters, and each convolution is scaled to give a deviation of a half."""

    def rescale(module: Any, _: Any, output: Tensor) -> Tensor:
        factor = 0.5 / output.std()
        for parameter in module.parameters():
            parameter *= factor
        return output * factor

    hooks = []
    for module in model.modules():
        if isinstance(module, torch.nn.modules.conv._ConvNd):
            hooks.append(module.register_forward_hook(rescale))
        elif isinstance(module, torch.nn.BatchNorm2d | torch.nn.GroupNorm):
            module.weight.uniform_(0.5, 1.5)
            module.bias.uniform_(-0.2, 0.2)
    model(x)
    for hook in hooks:
        hook.remove()


def seconds(call: Callable[[], Any], device: str) -> float:
    wait = torch.cpu.synchronize if device == "cpu" else torch.cuda.synchronize
    wait(device)
    start = time.perf_counter()
    call()
    wait(device)
    return time.perf_counter() - start


def peak_megabytes(call: Callable[[], Any], device: str) -> float | None:
    """Beyond the weights and the input."""
    if device == "cpu":
        return None
    torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device)
    call()
    return (torch.cuda.max_memory_allocated(device) - before) / 1e6


@contextlib.contextmanager
def _noting_failure(row: Row) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        row["failure"] = f"{type(error).__name__}: {error}"


def measure(name: str, ways: list[str], device: str, repeats: int) -> list[Row]:
    model, x = build(name, device)
    ends = sorted({0, len(x) - 1})
    reference = copy.deepcopy(model).double()(x[ends].double())

    def error_of(output: Tensor) -> float:
        error = (output[ends] - reference).norm() / reference.norm()
        return float(error) if output.isfinite().all() else float("nan")

    # Errors add up through a model, so the measure is what PyTorch's own arithmetic gives.
    bound = max(2 * error_of(model(x)), 2e-6 if device == "cpu" else 5e-4)
    torch.compiler.reset()
    rows: list[Row] = []
    calls = {}
    for way in ways:
        row: Row = {"model": name, "input": "x".join(map(str, x.shape)), "way": way, "bound": bound}
        rows.append(row)
        with _noting_failure(row):
            call = partial(WAYS[way](copy.deepcopy(model), x), x)
            row["error"] = error_of(call())
            if not row["error"] <= bound:
                raise ArithmeticError(f"the error is {row['error']:.1e}, past {bound:.1e}")
            calls[way] = call
    # Only after all the compiling, so that every way meets the device in the same state.
    for row in rows:
        if checked := calls.get(row["way"]):
            with _noting_failure(row):
                checked()
                row["megabytes"] = peak_megabytes(checked, device)
                timings = [seconds(checked, device) for _ in range(repeats)]
                row["ms"] = 1e3 * statistics.median(timings)
    times = {row["way"]: row.get("ms") for row in rows}
    for row in rows:
        if "ms" in row and (rival_time := times.get(rival := RIVALS.get(row["way"]))):
            row.update(rival=rival, speed_up=rival_time / row["ms"])
    return rows


def first_call(name: str, device: str, cache: str, examples: bool) -> float:
    """From accelerate() to the first result. Run it in a new process."""
    os.environ["POLYTAP_CACHE_DIR"] = cache
    with torch.no_grad():
        model, x = build(name, device)
        return seconds(lambda: polytap.accelerate(model, *[x] * examples)(x), device)


def first_calls(name: str, device: str) -> dict[str, float]:
    cases = {
        "empty cache, example input": True,
        "warm cache, example input": True,
        "warm cache, no example": False,
    }
    times = {}
    with tempfile.TemporaryDirectory() as cache:
        for case, examples in cases.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                times[case] = process.submit(first_call, name, device, cache, examples).result()
    return times


def show(rows: list[Row]) -> None:
    for row in rows:
        label = f"{row['model']:<10} {row['way']:<11}"
        if "failure" in row:
            print(label, "FAILED", row["failure"], flush=True)
            continue
        gain = f"{row['speed_up']:.2f}x {row['rival']}" if "rival" in row else ""
        memory = "-" if row["megabytes"] is None else f"{row['megabytes']:.0f}"
        print(f"{label} {row['ms']:9.2f} {memory:>8} {row['error']:8.1e}  {gain}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help=f"among {', '.join(MODELS)}")
    parser.add_argument("--ways", nargs="+", default=list(WAYS), choices=list(WAYS))
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--report", action="store_true", help="also print polytap.report")
    parser.add_argument("--no-first-call", action="store_true", help="skip HiFi-GAN's first calls")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results there")
    options = parser.parse_args()
    names, device = [name for name in MODELS if re.search(options.only, name)], options.device
    if not names:
        parser.error(f"no model matches {options.only!r}")

    card, software = name_and_software(torch.device(device))
    for library in sorted({"timm" if name == "mobilenet" else "transformers" for name in names}):
        software += f", {library} {importlib.metadata.version(library)}"
    facts: Row = {"device": card, "on_gpu": device != "cpu", "software": software}
    results: list[Row] = []

    def save() -> None:
        if options.json:
            records.write(options.json, facts, results)

    print(f"{card}; {software}")
    print(f"{'model':<10} {'way':<11} {'ms':>9} {'peak MB':>8} {'error':>8}  speed-up")
    for name in names:
        with torch.no_grad():
            rows = measure(name, options.ways, device, options.repeats)
            show(rows)
            results += rows
            save()
            if options.report:
                print(polytap.report(*build(name, device)), flush=True)
    if "hifigan" in names and device != "cpu" and not options.no_first_call:
        facts["first_call_seconds"] = first_calls("hifigan", device)
        save()
        for case, took in facts["first_call_seconds"].items():
            print(f"hifigan's first call, {case}: {took:.2f} s")
    return any("failure" in row for row in results)


if __name__ == "__main__":
    sys.exit(main())
