"""Checks and times polytap beside PyTorch. Exits with 1 if any row is wrong or fails."""

import argparse
import contextlib
import multiprocessing
import re
import sys
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import records
import table
import workloads
from machine import MODES, Machine, probe
from measure import PEERS, Result, Row, describe, measure, prepare_all

T = TypeVar("T")


class Worker:
    """A child process that does all the work on the device, and is replaced after a fault.

    One bad address spoils a CUDA context for good. The child is spawned, since a forked one would
    run polytap on a single thread.
    """

    def __init__(self) -> None:
        self.pool: ProcessPoolExecutor | None = None

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        self.pool = self.pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self.pool.submit(function, *arguments).result()
        except Exception:
            self.close()
            raise

    def close(self) -> None:
        if self.pool:
            self.pool.shutdown()
        self.pool = None


def list_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    def read(text: str) -> list[str]:
        for word in text.split(","):
            if word not in choices:
                raise argparse.ArgumentTypeError(f"{word!r} is not one of {', '.join(choices)}")
        return text.split(",")

    return read


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    flagship = str(Path(__file__).with_name("flagship.txt"))
    add(
        "sources", nargs="*", default=[flagship], metavar="FILE|LAYER", help="default: flagship.txt"
    )
    add("--only", metavar="REGEX", default="", help="rows whose name this matches")
    add("--device", help="cpu, cuda or cuda:N; default: a GPU if there is one")
    add(
        "--modes",
        type=list_of(MODES),
        help=f"some of {','.join(MODES)}; default: tf32,fp32 on a GPU and fp32 on a CPU",
    )
    add(
        "--peers",
        type=list_of(PEERS),
        default=["pytorch"],
        help=f"some of {','.join(PEERS)}; default: pytorch",
    )
    add("--no-peer", dest="peers", action="store_const", const=[], help="time polytap alone")
    add("--repeats", type=int, default=15, help="timed calls a row, at least 9; default: 15")
    add("--full-size", action="store_true", help="on a CPU, do not shrink the workloads")
    add("--explain", action="store_true", help="also print how each row runs")
    add("--json", type=Path, metavar="FILE", help="also write the results there, row by row")
    options = parser.parse_args()
    if options.repeats < 9:
        parser.error(f"--repeats is {options.repeats}, but must be at least 9")
    try:
        found = [each for source in options.sources for each in workloads.read(source)]
        options.workloads = [each for each in found if re.search(options.only, each.name)]
    except (OSError, ValueError, re.error) as error:
        parser.error(str(error))
    if not options.workloads:
        parser.error(f"no workload's name matches {options.only!r}")
    return options


def measure_all(
    worker: Worker, machine: Machine, rows: list[Row], options: argparse.Namespace
) -> Iterator[Result]:
    try:
        worker.call(prepare_all, machine, rows, options.peers)
    except Exception as error:  # the row at fault will fail again by itself
        print(f"Preparing the rows together failed: {describe(error)}", file=sys.stderr)
    for row in rows:
        try:
            yield worker.call(measure, machine, row, options.peers, options.repeats)
        except Exception as error:
            yield Result(row.workload.name, row.mode, failure=describe(error))


def facts_of(machine: Machine, modes: list[str]) -> records.Record:
    return {
        "device": machine.name,
        "on_gpu": machine.device.type == "cuda",
        "software": machine.software,
        "fill_rate": machine.fill_rate,
        "matmul_rates": {mode: machine.matmul_rates[mode] for mode in modes},
    }


def record_of(row: Row, result: Result, explain: bool) -> records.Record:
    return {
        "suite": row.workload.suite,
        **vars(result),
        "explanation": result.explanation if explain else None,
        "timings": {who: time._asdict() for who, time in result.timings.items()},
    }


def run_benchmark(worker: Worker, options: argparse.Namespace) -> int:
    try:
        machine = worker.call(probe, options.device)
    except RuntimeError as error:
        sys.exit(f"error: {error}")
    on_cpu = machine.device.type == "cpu"
    modes = options.modes or (["fp32"] if on_cpu else ["tf32", "fp32"])
    print(table.title(machine, modes))
    chosen, shrunk = options.workloads, on_cpu and not options.full_size
    if shrunk:
        print("Sized for a CPU: an eighth of each batch; matmuls within 8192 x 8192 and 4 batches")
        chosen = [workload.fit_cpu() for workload in chosen]

    layout = table.Table([workload.name for workload in chosen], options.peers)
    print(f"\n{layout.heading()}", flush=True)
    rows = [Row(workload, mode) for workload in chosen for mode in modes]
    results, recorded = [], []
    for row, result in zip(rows, measure_all(worker, machine, rows, options), strict=True):
        results.append(result)
        print(layout.row(result), flush=True)
        if options.explain:
            print(result.explanation, flush=True)
        if options.json:
            recorded.append(record_of(row, result, options.explain))
            records.write(options.json, facts_of(machine, modes) | {"shrunk": shrunk}, recorded)
    print("", *(table.summary(mode, results, options.peers) for mode in modes), sep="\n")
    return int(any(result.failure for result in results))


def main() -> int:
    with contextlib.closing(Worker()) as worker:
        return run_benchmark(worker, read_options())


if __name__ == "__main__":
    sys.exit(main())
