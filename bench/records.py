"""The JSON that run.py and models.py write, and pages.py reads."""

import argparse
import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
Record = dict[str, Any]


def ours_beside(peer: str) -> str:
    """Among a layer's timings, the name of polytap's on the same tensors as this peer's."""
    return "polytap channels-last" if peer == "channels-last" else "polytap"


def write(path: Path, facts: Record, rows: list[Record]) -> None:
    """With a line for each row, and the command that is running."""
    if os.environ.get("POLYTAP_PORTABLE", "") not in ("", "0"):
        facts = facts | {"device": f"{facts['device']}, portable kernels"}
    head = json.dumps(_compact(facts | {"command": _command()}))
    lines = ",\n".join(json.dumps(_compact(row)) for row in rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'{head[:-1]}, "rows": [\n{lines}\n]}}\n', encoding="utf-8")


def read_all(folder: Path) -> list[Record]:
    """In the order of the files' names."""
    return [read(path) for path in sorted(folder.glob("*.json"))]


def read(path: Path) -> Record:
    try:
        run: Record = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    if missing := {"device", "on_gpu", "software", "command", "rows"}.difference(run):
        raise ValueError(f"{path} is not a benchmark's: it has no {', '.join(sorted(missing))}")
    return run


def _compact(value: Any) -> Any:
    """Four digits, and no empty fields."""
    if isinstance(value, dict):
        return {key: _compact(each) for key, each in value.items() if each not in (None, "", {})}
    return float(f"{value:.4g}") if isinstance(value, float) else value


def _command() -> str:
    """As it would be typed at the repository's root, without the place for the results."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--json")
    script = Path("bench", Path(sys.argv[0]).name)
    words = [word.removeprefix(f"{ROOT}/") for word in parser.parse_known_args()[1]]
    names = [name for name in ("POLYTAP_PORTABLE", "OMP_NUM_THREADS") if os.environ.get(name)]
    return shlex.join([*(f"{n}={os.environ[n]}" for n in names), "python", str(script), *words])
