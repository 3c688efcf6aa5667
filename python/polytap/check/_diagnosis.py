"""Says why a candidate does not build, in terms of the candidate's own lines."""

import re
import warnings
from pathlib import Path
from typing import Any

# file(12): error: ... from nvcc, and file:12:5: error: ... from GCC and Clang.
_COMPILER_ERROR = re.compile(
    r"^(?P<file>[^\n:]+?)(?:\((?P<nvcc>\d+)\)|:(?P<gcc>\d+)(?::\d+)?): "
    r"(?:fatal |catastrophic )?error(?: #[\w-]+)?: (?P<message>.+)",
    re.MULTILINE,
)
# The assembler, the linker and the compilers' drivers know no line of the source.
_TOOL_ERROR = re.compile(
    r"^(?:(?:ptxas|nvcc|nvlink)\b.*\b(?:error|fatal) *: |\S*\bld: (?!warning)"
    r"|\S+: (?:fatal )?error: |\S*sh: .*not found).*",
    re.MULTILINE,
)


def syntax_error(source: str) -> dict[str, Any] | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(source, "candidate.py", "exec", dont_inherit=True)
    except SyntaxError as error:
        detail = f"{type(error).__name__}: {error.msg}"
        indents = set(re.findall(r"^[ \t]+(?=\S)", source, re.MULTILINE))
        if isinstance(error, IndentationError) and indents == {" "}:
            detail += (
                ". All indentation has collapsed to one space, as it does in some logs: "
                "take the source from where it was written"
            )
        return at_line(source, error.lineno, detail)
    except (ValueError, RecursionError, MemoryError) as error:
        return {"detail": f"Python cannot parse it: {error!r}"}
    return None


def compiler_error(source: str, log: str) -> dict[str, Any] | None:
    """The first error in a build's log."""
    log = re.sub(r"\x1b\[[\d;]*[mK]", "", log)
    error = _COMPILER_ERROR.search(log)
    if not error:
        tool_error = _TOOL_ERROR.search(log)
        return {"detail": tool_error[0]} if tool_error else None

    file, number = Path(error["file"]), int(error["nvcc"] or error["gcc"])
    try:
        compiled = file.read_text(errors="replace").split("\n")
    except OSError:
        compiled = []
    if line := _find_line(source.split("\n"), compiled, number - 1):
        return at_line(source, line, error["message"])
    found = {"detail": f"{file.name}:{number}: {error['message']}"}
    if 0 < number <= len(compiled):
        found["source"] = compiled[number - 1].strip()
    return found


def at_line(source: str, line: int | None, detail: str) -> dict[str, Any]:
    lines = source.split("\n")
    if not line or line > len(lines):
        return {"detail": detail}
    return {"detail": f"line {line}: {detail}", "line": line, "source": lines[line - 1].strip()}


def _find_line(lines: list[str], compiled: list[str], index: int) -> int | None:
    """The line that became compiled[index]. Of equal lines, its neighbours tell which it is."""
    if not 0 <= index < len(compiled) or not compiled[index].strip():
        return None

    def agreement(at: int) -> int:
        pairs = [
            *zip(lines[at:], compiled[index:], strict=False),
            *zip(lines[at::-1], compiled[index::-1], strict=False),
        ]
        return sum(ours.strip() == theirs.strip() for ours, theirs in pairs)

    places = [at for at, line in enumerate(lines) if compiled[index].strip() in line]
    return max(places, key=agreement) + 1 if places else None
