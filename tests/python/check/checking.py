"""What the tests of polytap.check share."""

import shutil
from pathlib import Path

import pytest
import torch

from polytap.check._child import examine
from polytap.check._journal import Journal

EXAMPLES = Path(__file__).parents[3] / "examples" / "kernelbench"
SMALL = {
    "deconv2d": "batch_size, height, width = 2, 6, 10",
    "conv1d": "batch_size, length = 3, 70",
    "deconv3d": "batch_size, depth, height, width = 2, 3, 4, 6",
    "matmul": "m, n = 48, 48",
    "conv_norm_pool": "batch_size, height, width = 4, 15, 18",
}

needs_nvcc = pytest.mark.skipif(
    not (shutil.which("nvcc") and shutil.which("ninja") and torch.version.cuda),
    reason="needs nvcc, ninja and a CUDA build of PyTorch",
)


def small_problem(name):
    return f"{(EXAMPLES / f'{name}.py').read_text()}\n{SMALL[name]}\n"


def example(name):
    return (EXAMPLES / f"{name}_new.py").read_text()


def problem_of(expression, inputs="torch.rand(4, 6)", layer="None"):
    return f"""import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = {layer}

    def forward(self, x):
        return {expression}

def get_inputs():
    return [{inputs}]

def get_init_inputs():
    return []
"""


def candidate_of(problem, *statements):
    """The problem's model with another forward, in which `right(x)` is the model's own."""
    body = "".join(f"        {statement}\n" for statement in statements)
    return f"""{problem}
class ModelNew(Model):
    def forward(self, x):
        right = super().forward
{body}"""


def verdict_in_process(folder, problem, candidate, device="cpu", tolerance=1e-4):
    """The child's work without the child, which takes seconds to import PyTorch."""
    (folder / "problem.py").write_text(problem)
    (folder / "candidate.py").write_text(candidate)
    journal = Journal(str(folder / "journal.json"))
    settings = {"path": str(folder / "problem.py"), "device": device, "tolerance": tolerance}
    torch.set_deterministic_debug_mode("default")  # the checks must bring their own poison
    examine(journal, str(folder / "candidate.py"), settings)
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = False, True  # the defaults
    if journal.exception:
        journal.fault(**journal.exception)
    return journal.verdict()


def having(status, verdict):
    return {check["name"]: check for check in verdict["checks"] if check["status"] == status}
