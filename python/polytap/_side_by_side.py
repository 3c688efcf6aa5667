"""Compiles many kernels at once: the extension releases the GIL meanwhile."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

Result = TypeVar("Result")


def side_by_side(
    tasks: Sequence[Callable[[], Result]], things: str
) -> list[Result | NotImplementedError]:
    """Each task's result, or polytap's refusal. The progress counts `things`."""

    def attempt(task: Callable[[], Result]) -> Result | NotImplementedError:
        try:
            return task()
        except NotImplementedError as refusal:
            return refusal

    progress = _Progress(len(tasks), things)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 32)) as pool:
        futures = [pool.submit(attempt, task) for task in tasks]
        for done, _ in enumerate(as_completed(futures), 1):
            progress.show(done)
    return [future.result() for future in futures]


class _Progress:
    """Silent at first; then one line on a terminal, or a line every few seconds in a log."""

    def __init__(self, total: int, things: str) -> None:
        self.things = things
        self.total, self.due, self.shown = total, time.monotonic() + 0.5, False

    def show(self, done: int) -> None:
        last, terminal = done == self.total, sys.stderr.isatty()
        if time.monotonic() < self.due and not (last and self.shown):
            return
        self.due, self.shown = time.monotonic() + (0 if terminal else 5), True
        end = "\r" if terminal and not last else "\n"
        print(f"polytap: compiled {done} of {self.total} {self.things}", end=end, file=sys.stderr)
        sys.stderr.flush()
