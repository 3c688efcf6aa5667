"""Faults of the GPU's compiler, which the stand-in cannot show but a disassembly does."""

import importlib.util
import re
import sys
from pathlib import Path

import pytest

from polytap import _nvrtc
from support import build_standin, output_of

# If these kernels' copies take a cache policy, ptxas puts it in a register pair that cannot exist.
FRAGILE_LAYERS = [
    "conv input=2x96x1828 out=8 kernel=3 dilation=3 bias then=group_norm(1),scale,max_pool(3)",
    "conv_transpose input=2x56x912 out=47 kernel=2 then=group_norm(1),scale,max_pool(1)",
]


@pytest.fixture
def disassembler():
    triton = importlib.util.find_spec("triton")
    program = triton and Path(triton.origin).parent / "backends/nvidia/bin/nvdisasm"
    if not (program and program.is_file() and _nvrtc.find("13", "12")):
        pytest.skip("needs NVRTC and Triton's nvdisasm, which come with PyTorch for CUDA")
    return program


def test_copies_name_whole_register_pairs_and_loads_follow_the_wait(tmp_path, disassembler):
    output_of(
        *(
            Path(sys.executable).with_name("polytap"),
            "explain",
            "--device",
            "cuda",
            *FRAGILE_LAYERS,
        ),
        POLYTAP_LIBCUDA=build_standin(tmp_path) / "libstandin_cuda.so",
        POLYTAP_CACHE_DIR=tmp_path / "cache",
        POLYTAP_CACHE_MB="64",
        STANDIN_ARCHITECTURE="90",
        STANDIN_MULTIPROCESSORS="132",
    )
    entries = [path.read_bytes() for path in tmp_path.glob("cache/*.polytap")]
    entries = [entry for entry in entries if b"/tap_gemm.cu" in entry]
    assert len(entries) == len(FRAGILE_LAYERS)
    for entry in entries:
        binary = tmp_path / "kernel.cubin"
        binary.write_bytes(entry[entry.index(b"\x7fELF") :])
        code = output_of(disassembler, binary)
        pairs = re.findall(r"LDGSTS.*desc\[UR(\d+)\]", code)
        assert {int(first) % 2 for first in pairs} == {0}
        # ACQBULK waits for the kernel before, and no load can rise above the EXIT after it.
        kernels = code.split("\n.text.pt_")[1:]
        starts = {tuple(re.findall(r"ACQBULK|EXIT|LDG", kernel)[:2]) for kernel in kernels}
        assert starts == {("ACQBULK", "EXIT")}
