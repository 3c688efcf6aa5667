"""The benchmarks' results on one device, as Markdown. What was not measured is left out."""

from collections.abc import Iterable
from statistics import geometric_mean, median

import model_figures
from chart import milliseconds
from markdown_table import ratio, table
from records import Record, ours_beside

_SUITES = [
    "flagship.txt",
    "nearby.txt",
    "models.txt",
    "kernelbench.txt",
    "fused.txt",
    "awkward.txt",
]
_MODES = ["tf32", "fp32", "bf16", "fp16"]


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
        self.models = model_figures.latest(row for row in rows if "model" in row)

    def headline(self) -> list[str]:
        compared = [row for row in self.layers if _speed_up(row)]
        means = [
            {"layers": f"`{suite}`"}
            | {mode: _mean(map(_least_speed_up, same)) for mode, same in _by("mode", rows).items()}
            for suite, rows in _by("suite", compared).items()
        ]
        blocks = []
        if means:
            title = (
                f"Single layers on {self.device}, over the fastest peer timed (geometric means):"
            )
            blocks += [title, table(means), _losses(compared)]
        if failed := sum("failure" in row for row in self.layers + self.models):
            blocks.append(f"Measurements that failed, and are left out here: {failed}.")
        return blocks

    def in_full(self) -> list[str]:
        suites = _by("suite", self.layers)
        summaries = [
            _summary(same) for rows in suites.values() for same in _by("mode", rows).values()
        ]
        blocks = [f"## {self.device}", table(summaries, text_columns=2)]
        if self.models:
            *details, summary = model_figures.in_full(self.models)
            blocks += ["### Whole models", summary, *details]
        for suite, rows in suites.items():
            blocks += [f"### {suite}", table(map(_layer, _by("name", rows).values()))]
        return [*blocks, "### Commands", table(map(_provenance, self.runs), text_columns=3)]


def _losses(rows: list[Record]) -> str:
    losses = [row for row in rows if _least_speed_up(row) < 1]
    count = f"polytap is slower in {len(losses) or 'none'} of these {len(rows)} measurements"
    if worst := min(losses, key=_least_speed_up, default=None):
        count += f"; the worst is `{worst['name']}` in {worst['mode']}"
        count += f", at {_least_speed_up(worst):.2f}"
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
    if any(len(_peers(row)) > 1 for row in compared):
        cells["over the best peer"] = _mean(map(_least_speed_up, compared))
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
        gains = [ratio(_speed_up(row))] if _speed_up(row) else []
        if (best := _best_peer(row)) != "pytorch":
            both = "both " if _ours(row, best) != "polytap" else ""
            gains.append(f"({ratio(_speed_up(row, best))} {both}{best})")
        cells[f"{mode} ms"] = milliseconds(row["timings"]["polytap"]["seconds"])
        cells[f"{mode} x floor"] = f"{_floor_multiple(row):.2f}"
        cells[f"{mode} speed-up"] = " ".join(gains)
    return cells


def _provenance(run: Record) -> Record:
    rates = ""
    if "fill_rate" in run:
        products = ", ".join(f"{r / 1e12:.3g} in {m}" for m, r in run["matmul_rates"].items())
        rates = f"{run['fill_rate'] / 1e9:,.0f} GB/s; TFLOP/s: {products}"
    command = f"`{run['command']}`" + (" (at sizes for a CPU)" if run.get("shrunk") else "")
    return {"command": command, "software": run["software"], "the floor's rates": rates}


def _speed_up(row: Record, peer: str = "pytorch") -> float:
    """0 if the peer was not timed."""
    times = row.get("timings", {})
    return times[peer]["seconds"] / times[_ours(row, peer)]["seconds"] if peer in times else 0


def _ours(row: Record, peer: str) -> str:
    """Release 0.1 timed polytap in the layer's own layout only."""
    return ours_beside(peer) if ours_beside(peer) in row["timings"] else "polytap"


def _peers(row: Record) -> list[str]:
    return [who for who in row["timings"] if not who.startswith("polytap")]


def _best_peer(row: Record) -> str:
    return min(_peers(row), key=lambda peer: _speed_up(row, peer), default="pytorch")


def _least_speed_up(row: Record) -> float:
    return _speed_up(row, _best_peer(row))


def _floor_multiple(row: Record) -> float:
    return float(row["timings"]["polytap"]["seconds"] / row["floor_seconds"])


def _mean(speed_ups: Iterable[float]) -> str:
    return ratio(geometric_mean(speed_ups))


def _by(key: str, rows: list[Record]) -> dict[str, list[Record]]:
    return {row[key]: [each for each in rows if each[key] == row[key]] for row in rows}
