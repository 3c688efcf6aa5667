"""Results as text."""

import statistics

from machine import Machine, Timing
from measure import Result
from records import ours_beside


class Table:
    def __init__(self, names: list[str], peers: list[str]) -> None:
        self.peers = peers
        self.name_width = max(len(name) for name in ["workload", *names])
        self.headings = ["floor ms", "polytap ms", "x floor", "error", "space MB", "host us"]
        for peer in peers:
            self.headings += [f"{peer} ms", "speed-up", "host us"]

    def heading(self) -> str:
        return self._line("workload", "mode", self.headings)

    def row(self, result: Result) -> str:
        if result.failure:
            return f"{self._line(result.name, result.mode, [])}  FAILED: {result.failure}"
        ours = result.timings["polytap"]
        cells = [
            f"{result.floor_seconds * 1e3:.4f}",
            f"{ours.seconds * 1e3:.4f}",
            f"{_floor_multiple(result):.2f}",
            f"{result.error:.1e}",
            f"{result.workspace_bytes / 1e6:.2f}",
            _host_time(ours),
        ]
        for peer in self.peers:
            if timing := result.timings.get(peer):
                milliseconds = f"{timing.seconds * 1e3:.4f}"
                cells += [milliseconds, f"{_speed_up(result, peer):.2f}", _host_time(timing)]
            else:
                cells += ["-"] * 3
        notes = [f"  {peer} failed: {why}" for peer, why in result.peer_failures.items()]
        return "\n".join([self._line(result.name, result.mode, cells), *notes])

    def _line(self, name: str, mode: str, cells: list[str]) -> str:
        pairs = zip(cells, self.headings, strict=False)
        columns = [cell.rjust(max(len(heading), 8)) for cell, heading in pairs]
        return " ".join([name.ljust(self.name_width), mode, *columns])


def title(machine: Machine, modes: list[str]) -> str:
    rates = ", ".join(f"{machine.matmul_rates[mode] / 1e9:,.0f} in {mode}" for mode in modes)
    return (
        f"{machine.name} ({machine.device}); {machine.software}\n"
        f"Floor: {machine.fill_rate / 1e9:,.0f} GB/s; GFLOP/s: {rates}"
    )


def summary(mode: str, results: list[Result], peers: list[str]) -> str:
    """Geometric means over the mode's rows."""
    rows = [result for result in results if result.mode == mode]
    timed = [result for result in rows if not result.failure]
    line = f"{mode}: {len(timed)} of {len(rows)} right"
    if timed:
        mean = statistics.geometric_mean(map(_floor_multiple, timed))
        line += f"; geometric mean {mean:.2f} x floor"
    for peer in peers:
        if ratios := [(_speed_up(each, peer), each.name) for each in timed if peer in each.timings]:
            mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
            worst, name = min(ratios)
            line += f"; {mean:.2f} x as fast as {peer} (worst {worst:.2f}, {name})"
    return line


def _floor_multiple(result: Result) -> float:
    return result.timings["polytap"].seconds / result.floor_seconds


def _speed_up(result: Result, peer: str) -> float:
    return result.timings[peer].seconds / result.timings[ours_beside(peer)].seconds


def _host_time(timing: Timing) -> str:
    return "-" if timing.host_seconds is None else f"{timing.host_seconds * 1e6:.1f}"
