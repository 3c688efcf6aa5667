#!/usr/bin/env python
"""The `polytap` command of a Python environment. It starts the C program, without the seconds that
importing PyTorch would take."""

import importlib.util
import os
import runpy
import signal
import sys
from pathlib import Path

spec = importlib.util.find_spec("polytap")
if not spec or not spec.origin:
    sys.exit(f"polytap: the package is not installed for {sys.executable}")
package = Path(spec.origin).parent

compiler = runpy.run_path(str(package / "_nvrtc.py"))["find"]("13", "12")
if compiler and not os.environ.get("POLYTAP_LIBNVRTC"):
    os.environ["POLYTAP_LIBNVRTC"] = str(compiler)

signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which the program would inherit
os.execv(package / "bin" / "polytap", ["polytap", *sys.argv[1:]])
