"""The manual's Python runs, and its figures are those of bench/results/."""

import json
import re
import shutil
from xml.etree import ElementTree

import pytest
import torch

import pages
from figures import Figures
from forking import fork_children
from records import ROOT


def run_snippets(page):
    """In order, as one program. Returns its variables."""
    variables = {}
    for snippet in re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S):
        exec(snippet, variables)
    return variables


def test_no_other_page_has_python():
    plugin = "onnxruntime.md"  # tests/onnxruntime/test_voices.py runs its examples
    having = {page.name for page in ROOT.glob("docs/*.md") if "```python" in page.read_text()}
    assert having == {"pytorch.md", "networks.md", "streams.md", "checking-kernels.md", plugin}


def test_the_readme():
    assert run_snippets("README.md")["audio"].shape == (2, 1, 198)


def test_the_pytorch_guide():
    assert run_snippets("docs/pytorch.md")["audio"].shape == (2, 1, 1980)


def test_the_guide_to_whole_models():
    variables = run_snippets("docs/networks.md")
    x = torch.randn(1, 32, 7)
    torch.testing.assert_close(variables["net"](x), variables["model"](x))
    assert variables["audio"].shape == (3, 1, 1000)


def test_the_guide_to_streams():
    variables = run_snippets("docs/streams.md")
    torch.testing.assert_close(variables["audio"], variables["model"](variables["mel"]))


def test_the_guide_to_checking_kernels(tmp_path, monkeypatch):
    examples = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    with (examples / "kernelbench/conv1d.py").open("a") as problem:
        problem.write("batch_size, length = 3, 70\n")
    fork_children(monkeypatch)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    assert run_snippets("docs/checking-kernels.md")["verdict"]["ok"]


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "README.md", tmp_path)
    (tmp_path / "bench/results").mkdir(parents=True)
    return tmp_path


def test_the_figures_are_up_to_date(checkout):
    for path in ROOT.glob("bench/results/*.json"):
        shutil.copy(path, checkout / "bench/results")
    pages.redraw(checkout)
    for page in ("README.md", "docs/performance.md", "docs/models.svg", "docs/flagship.svg"):
        assert (checkout / page).read_text() == (ROOT / page).read_text(), "run `make pages`"


def layer(name, mode, **milliseconds):
    timings = {who: {"seconds": time / 1e3} for who, time in milliseconds.items()}
    row = {"suite": "flagship.txt", "name": name, "mode": mode, "floor_seconds": 1e-3}
    return row | ({"timings": timings} if timings else {"failure": "wrong"})


def test_losses_failures_reruns_and_gaps(checkout):
    model = {"model": "m", "input": "1x8", "mode": "bf16", "layout": "contiguous"}
    times = {"trace": 1.5, "backend": 6, "eager": 4, "inductor": 3}
    runs = {
        "0": ("CPU", [layer("a", "fp32", polytap=7)]),
        "1": ("GPU", [layer("a", "tf32", polytap=9), layer("b", "tf32", polytap=2, pytorch=1)]),
        "2": ("GPU", [layer("a", "tf32", polytap=2, pytorch=16, compile=4), layer("a", "bf16")]),
        "3": ("GPU", [model | {"way": way, "ms": ms, "error": 0} for way, ms in times.items()]),
    }
    for name, (device, rows) in runs.items():
        run = {"device": device, "on_gpu": device == "GPU", "software": "v1", "command": name}
        (checkout / f"bench/results/{name}.json").write_text(json.dumps(run | {"rows": rows}))
    pages.redraw(checkout)

    readme = (checkout / "README.md").read_text()
    assert "| `flagship.txt` | 1.00 |\n" in readme
    assert "slower in 1 of these 2 measurements; the worst is `b` in tf32, at 0.50" in readme
    assert "left out here: 1." in readme
    models = ElementTree.parse(checkout / "docs/models.svg")
    assert [text.text[:4] for text in models.findall("{*}text")[-4:]] == [
        "GPU",
        "m",
        "2.00",
        "0.50",
    ]
    win, loss, axis = (
        [float(bar.get(key)) for key in ("x", "width")] for bar in models.findall("{*}rect")[-3:]
    )
    assert win[0] == sum(loss) == axis[0]
    assert win[1] == loss[1] > 0
    gpu, cpu = (checkout / "docs/performance.md").read_text().split("## CPU")
    assert "| flagship.txt | tf32 | 2 |  | 2.00 | 2.00 | 1.00 | 1 |\n" in gpu
    assert "| a | 2.00 | 2.00 | 8.00 (2.00 compile) | **failed** |\n" in gpu
    assert "| b | 2.00 | 2.00 | **0.50** |  |\n" in gpu
    assert "| a | 7.00 | 7.00 |\n" in cpu
    bars = ElementTree.parse(checkout / "docs/flagship.svg").findall("{*}rect")[-6:-3]
    pytorch, polytap, floor = (float(bar.get("width")) for bar in bars)
    assert (pytorch / polytap, polytap / floor) == pytest.approx((8, 2), rel=0.01)


@pytest.mark.parametrize(
    ("ours", "cell"),
    [({}, "4.00 (2.00 channels-last)"), ({"polytap channels-last": 4}, "4.00 (1.00 both")],
)
def test_channels_last_is_compared_with_polytap_on_the_same_tensors(ours, cell):
    row = layer("a", "tf32", polytap=2, pytorch=8, **{"channels-last": 4}, **ours)
    run = {"device": "GPU", "software": "v1", "command": "", "rows": [row]}
    assert cell in "".join(Figures([run]).in_full())


def test_a_stray_file_is_named(checkout):
    (checkout / "bench/results/other.json").write_text("{}")
    with pytest.raises(ValueError, match=r"other\.json .* no command"):
        pages.redraw(checkout)
