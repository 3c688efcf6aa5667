"""Redraws the figures of README.md and docs/performance.md from bench/results/*.json."""

import argparse
import sys
from pathlib import Path

import chart
import records
from figures import Figures

_START, _END = "<!-- figures: written by `make pages` -->", "<!-- end of figures -->"
_CHART = "docs/flagship.svg"


def redraw(root: Path) -> None:
    runs = records.read_all(root / "bench/results")
    names = dict.fromkeys(run["device"] for run in runs)
    devices = [Figures([run for run in runs if run["device"] == name]) for name in names]
    # The first gives the headline: the GPU that was measured most, if there is one.
    devices.sort(key=lambda each: (each.runs[0]["on_gpu"], len(each.layers)), reverse=True)
    headline = [*_chart(root / _CHART, devices[0]), *devices[0].headline()] if devices else []
    if devices:  # whole models come first, from the device that ran the most
        headline[:0] = max(devices, key=lambda each: len(each.models)).models_headline()
    _fill(root / "README.md", headline)
    _fill(root / "docs/performance.md", [block for each in devices for block in each.in_full()])


def _chart(path: Path, figures: Figures) -> list[str]:
    rows = [r for r in figures.layers if r["suite"] == "flagship.txt" and "failure" not in r]
    if not rows:
        path.unlink(missing_ok=True)
        return []
    title = f"Milliseconds a call on {figures.device}, and the speed-up over PyTorch"
    path.write_text(chart.draw(title, rows), encoding="utf-8")
    return [f"![{title}]({_CHART})"]


def _fill(page: Path, blocks: list[str]) -> None:
    head, _, rest = page.read_text(encoding="utf-8").partition(_START)
    _, found, tail = rest.partition(_END)
    if not found:
        raise ValueError(f"{page} needs the lines {_START} and {_END}")
    page.write_text(head + "\n\n".join([_START, *filter(None, blocks), _END]) + tail, "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=records.ROOT, help="the checkout")
    try:
        redraw(parser.parse_args().root)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
