"""polytap as an execution provider of ONNX Runtime. The work is all in the shared library."""

import ctypes
import os
import sys
import threading
from collections.abc import Mapping
from pathlib import Path

import onnxruntime

__all__ = ["get_ep_name", "get_library_path", "session"]

_registration = threading.Lock()


def get_library_path() -> str:
    """The library to give to `onnxruntime.register_execution_provider_library`."""
    return str(Path(__file__).with_name("libpolytap_onnxruntime.so"))


def get_ep_name() -> str:
    """The provider's name, as `onnxruntime.get_ep_devices` and a session list it."""
    return "PolytapExecutionProvider"


def session(
    model: str | bytes | os.PathLike[str],
    device: str = "cpu",
    *,
    sess_options: onnxruntime.SessionOptions | None = None,
    provider_options: Mapping[str, str] | None = None,
) -> onnxruntime.InferenceSession:
    """A session whose convolutions, and the nodes around them, run on polytap.

    `device` is "cpu", "cuda" or "cuda:1". The provider is added to `sess_options`, which therefore
    serve for one session only.
    """
    options = sess_options or onnxruntime.SessionOptions()
    if options.has_providers():
        raise ValueError("sess_options has a provider already: make new ones for each session")
    if device.startswith("cuda"):
        _load_nvrtc()
    settings = {"device": device, "threads": str(options.intra_op_num_threads)}
    with _registration:
        if not _devices_of(get_ep_name()):
            onnxruntime.register_execution_provider_library(get_ep_name(), get_library_path())
    settings.update(provider_options or {})
    options.add_provider_for_devices(_devices_of(get_ep_name()), settings)
    if _allows_cpu_provider(options):  # left unnamed, it gets the other nodes with a warning
        options.add_provider_for_devices(_devices_of("CPUExecutionProvider"), {})
    # ONNX Runtime would otherwise answer a failure by quietly carrying on without the provider.
    return onnxruntime.InferenceSession(model, options, enable_fallback=False)


def _devices_of(provider: str) -> list[onnxruntime.OrtEpDevice]:
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == provider][:1]


def _allows_cpu_provider(options: onnxruntime.SessionOptions) -> bool:
    try:
        return bool(options.get_session_config_entry("session.disable_cpu_ep_fallback") != "1")
    except RuntimeError:  # it is not set
        return True


def _load_nvrtc() -> None:
    """The library opens NVRTC by name, which finds a wheel's copy only if it is loaded already."""
    if os.environ.get("POLYTAP_LIBNVRTC"):
        return
    names = ("cuda_nvrtc/lib/libnvrtc.so.12", "cu13/lib/libnvrtc.so.13")
    copies = (Path(root, "nvidia", name) for name in names for root in sys.path)
    if compiler := next(filter(Path.is_file, copies), None):
        ctypes.CDLL(str(compiler))
