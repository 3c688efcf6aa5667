"""Redraws the figures of README.md and docs/performance.md from bench/results/*.json."""

import argparse
import sys
from pathlib import Path

import chart
import model_figures
import records
from figures import Figures

_START, _END = "<!-- figures: written by `make pages` -->", "<!-- end of figures -->"
_MODELS_CHART, _LAYERS_CHART = "models.svg", "flagship.svg"


def redraw(root: Path) -> None:
    runs, docs = records.read_all(root / "bench/results"), root / "docs"
    names = dict.fromkeys(run["device"] for run in runs)
    devices = [Figures([run for run in runs if run["device"] == name]) for name in names]
    # The first gives the layers' headline: the GPU that was measured most, if there is one.
    devices.sort(key=lambda each: (each.runs[0]["on_gpu"], len(each.layers)), reverse=True)
    headline = [block for each in devices[:1] for block in each.headline()]
    _fill(root / "README.md", [_chart_of_models(docs, devices), *headline])
    in_full = [block for each in devices for block in each.in_full()]
    _fill(docs / "performance.md", [*(_chart_of_layers(docs, d) for d in devices[:1]), *in_full])


def _chart_of_models(docs: Path, devices: list[Figures]) -> str:
    gains = {each.device: model_figures.speed_ups(each.models) for each in devices}
    gains = {device: models for device, models in gains.items() if models}
    if not gains:
        (docs / _MODELS_CHART).unlink(missing_ok=True)
        return ""
    title = "Whole models: the speed-up over the fastest of eager PyTorch and Inductor"
    (docs / _MODELS_CHART).write_text(chart.of_models(title, gains), encoding="utf-8")
    return f"![{title}](docs/{_MODELS_CHART})"


def _chart_of_layers(docs: Path, figures: Figures) -> str:
    rows = [r for r in figures.layers if r["suite"] == "flagship.txt" and "failure" not in r]
    if not rows:
        (docs / _LAYERS_CHART).unlink(missing_ok=True)
        return ""
    title = f"Milliseconds a call on {figures.device}, and the speed-up over PyTorch"
    (docs / _LAYERS_CHART).write_text(chart.of_layers(title, rows), encoding="utf-8")
    return f"![{title}]({_LAYERS_CHART})"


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
