"""Starts polytap.check's child by a fork, which spares it seconds of importing PyTorch."""

import faulthandler
import os
import subprocess
import sys
from types import SimpleNamespace

import torch

from polytap.check import _process


class Fork:
    """What polytap.check uses of Popen, for a command `python -u -c CODE ARGUMENT`."""

    def __init__(self, command, *, stdin, stdout, stderr, env, start_new_session):
        self.status, self.pid = None, os.fork()
        if self.pid:
            return
        try:
            os.setsid()
            os.environ.update(env)
            os.dup2(stdout.fileno(), 1)
            os.dup2(stderr.fileno(), 2)
            sys.stdout = sys.stderr = open(1, "w", buffering=1)  # noqa: SIM115
            faulthandler.disable()
            torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
            torch.set_deterministic_debug_mode("default")
            *_, code, sys.argv[-1] = command
            exec(code, {})
        finally:
            os._exit(1)

    def wait(self, timeout=None):
        if self.status is None:
            self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.status


def fork_children(monkeypatch):
    """Not where there is a GPU, which a forked process cannot use."""
    if not torch.cuda.is_available():
        stand_in = SimpleNamespace(**vars(subprocess) | {"Popen": Fork})
        monkeypatch.setattr(_process, "subprocess", stand_in)
