"""Some kernels exist only for Hopper GPUs, or are known to be the faster only there."""

import functools
import os

import torch


@functools.cache
def is_hopper(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) == (9, 0)


def has_wgmma(device: torch.device) -> bool:
    return is_hopper(device) and os.environ.get("POLYTAP_PORTABLE", "") in ("", "0")
