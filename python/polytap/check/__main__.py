"""The polytap-check command."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import compile_kernel, run_correctness
from ._source import read_candidate


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    call, name, as_json = options.pop("call"), options.pop("candidate"), options.pop("json", False)
    try:
        content = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
        verdict = call(read_candidate(content, name), **options)
    except (OSError, ValueError) as error:
        print(f"polytap-check: {error}", file=sys.stderr)
        return 2
    if as_json:
        print(json.dumps(verdict, indent=2))
    else:
        words = ("does not compile", "compiles") if call is compile_kernel else ("wrong", "right")
        print(*_lines(verdict), words[verdict["ok"]], sep="\n")
    return 0 if verdict["ok"] else 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="polytap-check",
        description="Checks a custom kernel that is written in KernelBench's convention. "
        "It runs the candidate's code, and is no sandbox.",
        epilog="Exit status: 0 right, 1 wrong or not compiling, 2 bad usage.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for call, summary in (
        (compile_kernel, "build a candidate, and report the first error"),
        (run_correctness, "compare a candidate with its problem's model, and time it"),
    ):
        command = commands.add_parser(
            call.__name__, help=summary, description=summary, argument_default=argparse.SUPPRESS
        )
        command.set_defaults(call=call)
        add = command.add_argument
        add("candidate", metavar="CANDIDATE", help="a .py file, a JSON call, or - for stdin")
        if call is run_correctness:
            add("--reference", required=True, metavar="PROBLEM.py", help="the problem file")
            add("--device", metavar="D", help="cpu, cuda or cuda:N (a GPU if there is one)")
            add("--tolerance", type=float, metavar="T", help="an element's largest error (1e-4)")
        add("--timeout", type=float, metavar="SECONDS", help="the time limit (600)")
        add("--json", action="store_true", help="print the verdict as JSON")
    return parser


def _lines(verdict: dict[str, Any]) -> list[str]:
    lines = []
    if "reference" in verdict:
        lines.append(
            f"{verdict['device']}, tolerance {verdict['tolerance']:g}, "
            f"reference in {verdict['reference']}"
        )
    for check in verdict["checks"]:
        status = "FAILED" if check["status"] == "failed" else check["status"]
        lines.append(f"{status:8}{check['name']:20}{check['detail']}".rstrip())
        if "source" in check:
            lines.append(f"{'':28}{check['source']}")
    lines += [f"{name:10}{ms:10.3f} ms" for name, ms in verdict.get("milliseconds", {}).items()]
    return lines


if __name__ == "__main__":
    sys.exit(main())
