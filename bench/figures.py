"""The benchmarks' results on one device, as Markdown. What was not measured is left out."""

from collections.abc import Iterable
from statistics import geometric_mean, median

from chart import milliseconds
from records import Record

_SUITES = [
    "flagship.txt",
    "nearby.txt",
    "models.txt",
    "kernelbench.txt",
    "fused.txt",
    "awkward.txt",
]
_MODES = ["tf32", "fp32", "bf16", "fp16"]
_WAYS = {
    "eager": "eager",
    "inductor": "Inductor",
    "accelerate": "`accelerate`",
    "backend": '`backend="polytap"`',
}


class Figures:
    def __init__(self, runs: list[Record]) -> None:
        """Where runs have a row in common, the last one's stands."""
        self.runs, self.device = runs, runs[0]["device"]
        rows = [row for run in runs for row in run["rows"]]
        self.layers = [
            *{(r["suite"], r["name"], r["mode"]): r for r in rows if "suite" in r}.values()
        ]
        self.layers.sort(
            key=lambda r: ([*_SUITES, r["suite"]].index(r["suite"]), _MODES.index(r["mode"]))
        )
        self.models = [*{(r["model"], r["way"]): r for r in rows if "model" in r}.values()]

    def headline(self) -> list[str]:
        compared = [row for row in self.layers if _speed_up(row)]
        means = [
            {"layers": f"`{suite}`"}
            | {mode: _mean(map(_speed_up, same)) for mode, same in _by("mode", rows).items()}
            for suite, rows in _by("suite", compared).items()
        ]
        gains = [
            {"whole model": model}
            | {f"{_WAYS[r['way']]} over {_WAYS[r['rival']]}": _ratio(r["speed_up"]) for r in rows}
            for model, rows in _by("model", [row for row in self.models if "rival" in row]).items()
        ]
        blocks = []
        if means:
            title = f"Speed-up over eager PyTorch on {self.device}, as geometric means:"
            blocks += [title, _table(means), _losses(compared)]
        if failed := sum("failure" in row for row in self.layers + self.models):
            blocks.append(f"Measurements that failed, and are left out here: {failed}.")
        return [*blocks, _table(gains)]

    def in_full(self) -> list[str]:
        suites = _by("suite", self.layers)
        summaries = [
            _summary(same) for rows in suites.values() for same in _by("mode", rows).values()
        ]
        blocks = [f"## {self.device}", _table(summaries, text_columns=2)]
        if self.models:
            blocks += [
                "### Whole models",
                _table(map(_model, self.models), text_columns=2),
                *self._first_calls(),
            ]
        for suite, rows in suites.items():
            blocks += [f"### {suite}", _table(map(_layer, _by("name", rows).values()))]
        return [*blocks, "### Commands", _table(map(_provenance, self.runs), text_columns=3)]

    def _first_calls(self) -> list[str]:
        cases = {k: v for run in self.runs for k, v in run.get("first_call_seconds", {}).items()}
        return [_table({"hifigan's first call": k, "s": f"{v:.2f}"} for k, v in cases.items())]


def _losses(rows: list[Record]) -> str:
    losses = [row for row in rows if _speed_up(row) < 1]
    count = f"polytap is slower in {len(losses) or 'none'} of these {len(rows)} measurements"
    if worst := min(losses, key=_speed_up, default=None):
        count += f"; the worst is `{worst['name']}` in {worst['mode']}, at {_speed_up(worst):.2f}"
    return f"{count}."


def _summary(rows: list[Record]) -> Record:
    """Of one suite in one mode."""
    timed = [row for row in rows if "failure" not in row]
    compared = [row for row in timed if _speed_up(row)]
    cells = {
        "suite": rows[0]["suite"],
        "mode": rows[0]["mode"],
        "layers": len(rows),
        "failed": len(rows) - len(timed) or "",
        "x floor": timed and f"{geometric_mean(map(_floor_multiple, timed)):.2f}",
        "speed-up": compared and _mean(map(_speed_up, compared)),
        "over the best peer": "",
        "slower in": compared and str(sum(_speed_up(row) < 1 for row in compared)),
    }
    if any(len(row["timings"]) > 2 for row in compared):
        cells["over the best peer"] = _mean(_speed_up(row, _best_peer(row)) for row in compared)
    for who, heading in (("polytap", "host µs"), ("pytorch", "PyTorch's")):
        times = [row["timings"].get(who, {}).get("host_seconds") for row in timed]
        cells[heading] = any(times) and f"{median(filter(None, times)) * 1e6:.1f}"
    return cells


def _layer(rows: list[Record]) -> Record:
    """One layer in each of its modes."""
    cells = {"layer": rows[0]["name"]}
    for row in rows:
        mode = row["mode"]
        if "failure" in row:
            cells[f"{mode} ms"] = "**failed**"
            continue
        gains = [_ratio(_speed_up(row))] if _speed_up(row) else []
        if (best := _best_peer(row)) != "pytorch":
            gains.append(f"({_ratio(_speed_up(row, best))} {best})")
        cells[f"{mode} ms"] = milliseconds(row["timings"]["polytap"]["seconds"])
        cells[f"{mode} x floor"] = f"{_floor_multiple(row):.2f}"
        cells[f"{mode} speed-up"] = " ".join(gains)
    return cells


def _model(row: Record) -> Record:
    cells = {"model, input": f"{row['model']}, {row['input']}", "way": _WAYS[row["way"]]}
    if "failure" in row:
        return cells | {"ms": "**failed**"}
    return cells | {
        "ms": milliseconds(row["ms"] / 1e3),
        "speed-up": "rival" in row and f"{_ratio(row['speed_up'])} over {_WAYS[row['rival']]}",
        "peak MB": "megabytes" in row and f"{row['megabytes']:.0f}",
    }


def _provenance(run: Record) -> Record:
    rates = ""
    if "fill_rate" in run:
        products = ", ".join(f"{r / 1e12:.3g} in {m}" for m, r in run["matmul_rates"].items())
        rates = f"{run['fill_rate'] / 1e9:,.0f} GB/s; TFLOP/s: {products}"
    command = f"`{run['command']}`" + (" (at sizes for a CPU)" if run.get("shrunk") else "")
    return {"command": command, "software": run["software"], "the floor's rates": rates}


def _speed_up(row: Record, peer: str = "pytorch") -> float:
    """0 if the peer was not timed."""
    timings = row.get("timings", {})
    return timings[peer]["seconds"] / timings["polytap"]["seconds"] if peer in timings else 0


def _best_peer(row: Record) -> str:
    peers: list[str] = [who for who in row["timings"] if who != "polytap"]
    return min(peers, key=lambda peer: _speed_up(row, peer), default="pytorch")


def _floor_multiple(row: Record) -> float:
    return float(row["timings"]["polytap"]["seconds"] / row["floor_seconds"])


def _ratio(speed_up: float) -> str:
    return f"**{speed_up:.2f}**" if speed_up < 1 else f"{speed_up:.2f}"


def _mean(speed_ups: Iterable[float]) -> str:
    return _ratio(geometric_mean(speed_ups))


def _by(key: str, rows: list[Record]) -> dict[str, list[Record]]:
    return {row[key]: [each for each in rows if each[key] == row[key]] for row in rows}


def _table(records: Iterable[Record], text_columns: int = 1) -> str:
    """A column for each key that has a value anywhere."""
    rows = list(records)
    # The fullest row first, so that it sets the order of the columns.
    keys = dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row)
    headings = [key for key in keys if any(row.get(key) for row in rows)]
    rules = ["---" if i < text_columns else "--:" for i in range(len(headings))]
    cells = [[str(row.get(key) or "").replace("|", r"\|") for key in headings] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in [headings, rules, *cells] if line)
