"""The command, the two functions, and the child process behind them."""

import io
import json
import subprocess
import sys
from importlib.metadata import entry_points
from importlib.util import decode_source

import pytest
import torch
from checking import candidate_of, having, needs_nvcc, problem_of

from forking import fork_children
from polytap.check import _process, compile_kernel, run_correctness
from polytap.check.__main__ import main
from polytap.check._diagnosis import compiler_error
from polytap.check._source import as_file, read_candidate

DOUBLE = problem_of("x * 2")
SOURCE = 'class ModelNew:\n    table = {"a": 1}\n'
CALL = json.dumps({"kernel_code": SOURCE}, indent=1)

# PyTorch's headers take a minute to compile, and this needs none of them.
CUDA = '''from torch.utils.cpp_extension import load_inline

source = """
HEADER
__global__ void lowest(float* y) {
    y[threadIdx.x] = -CUDART_INF_F;
}
"""
load_inline("lowest", "", source, is_python_module=False, no_implicit_headers=True)

class ModelNew: ...
'''


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    fork_children(monkeypatch)
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "builds"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "double.py").write_text(DOUBLE)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_forms_of_a_candidate(encoding, newline):
    for text in (
        SOURCE,
        CALL,
        f"callcompile_kernel\n{CALL}\nresult: none",
        f"call → compile_kernel\ncallcompile_kernel\n{CALL}\n",
        f"call → run_correctness\n\ncallrun_correctness{CALL}\nresult: none",
    ):
        for name in ("-", "call.json", "candidate.py"):
            content = text.replace("\n", newline).encode(encoding)
            assert read_candidate(content, name).strip() == SOURCE.strip()


@pytest.mark.parametrize(
    "source",
    [
        'configs = [\n    {"BLOCK": 64},\n]\n',
        'configs = [\n    {"BLOCK": 64},\n',
        'calls = [\n    {"kernel_code": "x = 1"},\n]\n',
        '"""Checked by\n{"kernel_code": "..."}\n"""\nimport torch\n',
    ],
)
def test_python_is_not_taken_for_json(source):
    for name in ("-", "candidate.txt", "candidate.py"):
        assert read_candidate(source.encode(), name) == source


@pytest.mark.parametrize("head", ["# coding: latin-1", "#!/bin/python\n# -*- coding: cp1252 -*-"])
def test_a_coding_line_is_obeyed(head):
    source = read_candidate(f"{head}\nname = 'é'  # coding: x\n".encode("latin-1"), "-")
    assert decode_source(as_file(source)).endswith("\nname = 'é'  # coding: x\n")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"", [], "is empty"),
        (b"\x80", [], "is not text"),
        (b"# coding: klingon", [], "klingon"),
        (CALL[:-9].encode(), [], "broken JSON"),
        (b'{"code": "x"}', [], "only ['code']"),
        (b'{"kernel_code": 3}', [], "not int"),
        (b"x = 1", ["--tolerance", "nan"], "tolerance must be a positive number, not nan"),
        (b"x = 1", ["--timeout", "0"], "timeout must be a positive number, not 0"),
        (b"x = 1", ["--reference", "missing.py"], "'missing.py'"),
        (b"x = 1", ["--device", "cuda:99"], "'cuda:99' cannot be used"),
    ],
)
def test_bad_usage(monkeypatch, capsys, content, options, message):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert main(["run_correctness", "-", "--reference", "double.py", *options]) == 2
    assert message in capsys.readouterr().err


def test_a_broken_problem_is_not_the_candidates_fault(tmp_path):
    (tmp_path / "broken.py").write_text(DOUBLE.replace("get_inputs", "inputs"))
    with pytest.raises(ValueError, match=r"broken\.py does not run.*no get_inputs"):
        run_correctness(SOURCE, "broken.py", device="cpu")


def test_the_command_is_installed():
    (command,) = entry_points(group="console_scripts", name="polytap-check")
    assert command.load() is main


def test_a_logged_call_from_standard_input():
    """With a new process for the command and another for its child, as users have it."""
    call = json.dumps({"kernel_code": candidate_of(DOUBLE, "print('{ noise')", "return x + x")})
    arguments = ["run_correctness", "-", "--reference", "double.py", "--device", "cpu", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "polytap.check", *arguments],
        input=f"\ufeffcall → run_correctness\r\n{call}\r\n".encode(),
        capture_output=True,
    )
    assert done.returncode == 0, done
    assert list(json.loads(done.stdout)["milliseconds"]) == ["candidate", "pytorch"]


def test_collapsed_indentation_is_named(tmp_path, capsys):
    (tmp_path / "flat.py").write_text("class ModelNew:\n def forward(self, x):\n return x\n")
    assert main(["compile_kernel", "flat.py"]) == 1
    printed = capsys.readouterr().out
    assert "line 3: IndentationError" in printed
    assert "collapsed to one space" in printed

    (check,) = compile_kernel({"kernel_code": "class ModelNew:\n    def f():\n    pass"})["checks"]
    assert check["line"] == 3
    assert "collapsed" not in check["detail"]


def test_no_model_new():
    assert "no ModelNew" in having("failed", compile_kernel(DOUBLE))["compile"]["detail"]


@needs_nvcc
@pytest.mark.skipif(torch.__version__ < "2.8", reason="load_inline has no no_implicit_headers")
def test_infinity_without_its_header():
    assert compile_kernel(CUDA.replace("HEADER", "")) == {
        "ok": False,
        "checks": [
            {
                "name": "compile",
                "status": "failed",
                "detail": 'line 6: identifier "CUDART_INF_F" is undefined',
                "line": 6,
                "source": "y[threadIdx.x] = -CUDART_INF_F;",
            }
        ],
    }
    assert compile_kernel(CUDA.replace("HEADER", "#include <math_constants.h>"))["ok"]


def test_errors_of_other_tools(tmp_path):
    code = "int f() {\n  return n;\n}\nint g() {\n  return n;\n}"
    (tmp_path / "main.cpp").write_text(f"#include <torch/extension.h>\n{code}")
    source = f'import torch\n\ncode = """\n{code}"""'
    log = f"[1/2] c++ -Werror\n{tmp_path}/main.cpp:6:10: error: no n\nx.h:1:1: error: later\n"
    assert compiler_error(source, log)["detail"] == "line 8: no n"

    for line in ("ptxas error   : too much shared data", "/usr/bin/ld: cannot find -lnone"):
        assert compiler_error(source, f"FAILED: x\n{line}\nninja: stopped") == {"detail": line}


def test_a_crash_is_a_verdict():
    candidate = candidate_of(
        DOUBLE, "import os", "if x.min() < 0: os.kill(os.getpid(), 11)", "return x * 2"
    )
    verdict = run_correctness(candidate, "double.py", device="cpu")
    assert "own inputs" in having("passed", verdict)
    assert "Segmentation fault" in having("failed", verdict)["signed inputs"]["detail"]


def test_a_crash_on_another_size_is_a_warning():
    candidate = candidate_of(DOUBLE, "import os", "if len(x) != 4: os._exit(0)", "return x * 2")
    verdict = run_correctness(candidate, "double.py", device="cpu")
    assert verdict["ok"]
    assert "candidate" in verdict["milliseconds"]
    assert "exited with status 0" in having("warning", verdict)["other batch size"]["detail"]


def test_a_hang_is_a_verdict():
    verdict = compile_kernel("while True: pass", timeout=1)
    assert "time limit of 1 s" in having("failed", verdict)["compile"]["detail"]


@pytest.mark.gpu
def test_a_fault_on_the_gpu_is_a_verdict():
    candidate = candidate_of(DOUBLE, "return x[torch.full((4,), 99, device=x.device)]")
    verdict = run_correctness(candidate, "double.py", device="cuda")
    assert "device-side assert" in having("failed", verdict)["own inputs"]["detail"]


def test_builds_are_kept_apart_and_bounded(monkeypatch):
    monkeypatch.setattr(_process, "_KEPT_BUILDS", 2)
    folders = []
    for source in "abcdd":
        with _process._build_folder(source) as folder:
            folders.append(folder)
    assert len(set(folders)) == 4
    assert len(list(folder.parent.iterdir())) == 2
    assert folder.exists()
