"""The child process: loads the problem and the candidate, and runs the checks."""

import importlib.util
import os
import signal
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import torch

from ._diagnosis import at_line
from ._journal import Journal
from ._reference import Reference, pick_device
from ._trials import Trials


def main(
    journal_path: str, candidate: str, problem: dict[str, Any] | None, timeout: float
) -> NoReturn:
    # With no handler, an alarm ends even a process that is stuck in C or on the GPU.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, timeout)
    if not torch.cuda.is_available() and not os.environ.get("TORCH_CUDA_ARCH_LIST"):
        os.environ["TORCH_CUDA_ARCH_LIST"] = "9.0"  # PyTorch would ask the GPU
    examine(Journal(journal_path), candidate, problem)
    os._exit(0)  # without waiting for the candidate's threads


def examine(journal: Journal, candidate: str, problem: dict[str, Any] | None) -> None:
    try:
        reference = problem and _load_problem(journal, **problem)
        journal.enter("compile")
        model_class = getattr(_load("polytap_candidate", candidate), "ModelNew", None)
        if not callable(model_class):
            journal.fault("the candidate defines no ModelNew")
        else:
            journal.record("passed")
            if reference:
                Trials(journal, reference, model_class).run()
    except BaseException as error:  # sys.exit is a verdict too
        traceback.print_exc()
        journal.exception = _describe(error, candidate)
        journal.save()  # freeing tensors on a broken GPU may abort
    journal.finished = True
    journal.save()


def _load_problem(journal: Journal, path: str, device: str | None, tolerance: float) -> Reference:
    journal.enter(f"the device {device!r} cannot be used", None)
    chosen = pick_device(device)
    journal.enter(f"the problem {path} does not run", None)
    reference = Reference(_load("polytap_problem", path), chosen, tolerance)
    name = torch.cuda.get_device_name(chosen) if chosen.type == "cuda" else "CPU"
    journal.facts.update(device=name, tolerance=tolerance, reference=reference.method)
    return reference


def _load(name: str, path: str) -> ModuleType:
    """As a module with a file, since Triton and TorchScript read their functions' source."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = path
    source = importlib.util.decode_source(Path(path).read_bytes())
    exec(compile(source, path, "exec"), vars(module))
    return module


def _describe(error: BaseException, candidate: str) -> dict[str, Any]:
    first_line = str(error).strip().partition("\n")[0][:500]
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == candidate]
    source = Path(candidate).read_text(encoding="utf-8")
    return at_line(source, lines[-1] if lines else None, f"{type(error).__name__}: {first_line}")
