"""Runs a candidate in a child process, and makes a verdict of however that ends."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from ._diagnosis import compiler_error, syntax_error
from ._journal import Journal
from ._source import as_file

_KEPT_BUILDS = 32
_START_SECONDS = 120  # the child's own alarm starts only once it has imported PyTorch
_LONGEST_SECONDS = 1e8  # what an alarm can hold
_LOG_BYTES = 2**24
_CHILD = (
    "import json, sys; request = json.loads(sys.argv.pop()); sys.path[:] = request.pop('path'); "
    "from polytap.check._child import main; main(**request)"
)


def verdict_on(
    source: str, timeout: float, problem: dict[str, Any] | None = None
) -> dict[str, Any]:
    if error := syntax_error(source):
        journal = Journal("", stage="compile")
        journal.record("failed", **error)
        return journal.verdict()

    with _build_folder(source) as folder:
        candidate, log = folder / "candidate.py", folder / "log.txt"
        candidate.write_bytes(as_file(source))
        journal = Journal(str(folder / "journal.json"))
        journal.save()
        request = {"journal_path": journal.path, "candidate": str(candidate), "problem": problem}
        status = _run_child(request, min(timeout, _LONGEST_SECONDS), log)

        journal = Journal.load(journal.path)
        if journal.exception:
            in_build = "Error building extension" in journal.exception["detail"]
            error = compiler_error(source, _tail(log)) if in_build else None
            journal.fault(**(error or journal.exception))
        elif not journal.finished:
            journal.fault(_ending(status, timeout, _tail(log)))
        return journal.verdict()


def _run_child(request: dict[str, Any], timeout: float, log: Path) -> int:
    request = {**request, "timeout": timeout, "path": list(map(str, sys.path))}
    environment = {**os.environ, "TORCH_EXTENSIONS_DIR": str(log.parent)}
    # An environment that was never activated still has its ninja beside its Python.
    environment["PATH"] = os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])
    with log.open("wb") as output:
        child = subprocess.Popen(
            [sys.executable, "-u", "-c", _CHILD, json.dumps(request)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=environment,
            start_new_session=True,
        )
    try:
        return child.wait(timeout + _START_SECONDS)
    except subprocess.TimeoutExpired:
        return -signal.SIGALRM
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGTERM)
            time.sleep(0.2)  # for ninja to stop its compilers, which are in groups of their own
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def _ending(status: int, timeout: float, log: str) -> str:
    if status == -signal.SIGALRM:
        return f"still running at the time limit of {timeout:g} s"
    how = f"crashed: {signal.strsignal(-status)}" if status < 0 else f"exited with status {status}"
    last_line = log.strip().rpartition("\n")[2][-300:]
    return f"the process {how}" + (f"; its last output was {last_line!r}" if last_line else "")


def _tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LOG_BYTES))
        return file.read().decode(errors="replace")


@contextlib.contextmanager
def _build_folder(source: str) -> Iterator[Path]:
    """A folder for this source alone, since candidates give their extensions the same names.

    It is kept, so that run_correctness finds what compile_kernel built.
    """
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or Path(cache, "torch_extensions"))
    key = hashlib.sha256(f"{sys.version} {torch.__version__} {source}".encode()).hexdigest()
    folder = root.absolute() / "polytap-check" / f"build-{key[:24]}"
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            os.utime(folder)
            stack.enter_context(_locked(folder, fcntl.LOCK_EX))
        except OSError:  # the cache cannot be written
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        else:
            _remove_old_builds(folder.parent)
        for lock in folder.glob("*/lock"):  # PyTorch would wait for ever on a killed build's
            lock.unlink()
        yield folder


def _remove_old_builds(root: Path) -> None:
    with contextlib.suppress(OSError):  # another process is using or removing one
        for folder in sorted(root.glob("build-*"), key=os.path.getmtime)[:-_KEPT_BUILDS]:
            with _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                shutil.rmtree(folder)


@contextlib.contextmanager
def _locked(folder: Path, mode: int) -> Iterator[None]:
    with (folder / "in-use").open("w") as file:
        fcntl.flock(file, mode)
        yield
