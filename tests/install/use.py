"""What a user does first, run in a fresh environment by the script beside this one."""

import ctypes
import sys
from importlib.metadata import entry_points
from pathlib import Path

import torch

import polytap

assert Path(polytap.__file__).is_relative_to(sys.prefix), polytap.__file__
assert entry_points(group="torch_dynamo_backends")["polytap"].module == "polytap._compile"
assert (Path(polytap.__file__).parent / "_compile" / "__init__.py").is_file()

for device in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
    signal = torch.tensor([[1.0, 4, 9, 7, 2, 5]], device=device)
    difference = torch.tensor([[[-1.0, 1]]], device=device)
    assert polytap.conv1d(signal, difference).tolist() == [[3, 5, -2, -5, 3]]

if torch.version.cuda:
    polytap._nvrtc.preload(torch.version.cuda)
    assert ctypes.CDLL(f"libnvrtc.so.{torch.version.cuda.split('.')[0]}").nvrtcVersion
