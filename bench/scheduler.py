"""Runs tasks side by side, a process each, and gives each the machine to itself when it asks.

A task is a list of steps, each of which fills in one row of results. When a process ends early, a
new one takes the steps that it had not begun, so a crash costs one row.

A turn is not a lock that the others must reach: they are paused by a signal, wherever they are.
So nobody waits for a compile to end, and what is measured is saved at once.

A run that has a deadline winds up shortly before it: compiles are given up, and nothing new starts,
so that each task has time for its last measurements.
"""

import contextlib
import math
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from enum import IntEnum
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

from records import Record

_DRAIN_SECONDS = 30  # after which kernels launched outside a turn are taken to have hung
_TICK_SECONDS = 0.01
_WINDING_UP = 0.08  # of the time to the deadline
_SPAWN = multiprocessing.get_context("spawn")  # a forked child would run polytap on one thread


class Task(NamedTuple):
    function: Callable[..., None]  # takes a Link, the steps' names, and the arguments
    arguments: tuple[Any, ...]
    rows: dict[str, Record]  # by step


class Activity(IntEnum):
    HOST = 0  # importing or compiling, which does not disturb the device
    DEVICE = 1  # may launch kernels at any moment
    DRAINING = 2  # waiting for its kernels to end


class Refused(Exception):
    """The step does not apply, which is no failure."""


class OutOfTime(KeyboardInterrupt):
    """Of this class so that the compilers, which catch every Exception, let it through."""


class Link:
    """A task's end of the line to the scheduler."""

    def __init__(self, pipe: Connection, activity: Any, wind_up_at: float) -> None:
        self._pipe, self._activity, self._wind_up_at = pipe, activity, wind_up_at

    def now(self, activity: Activity) -> None:
        before, self._activity.value = self._activity.value, activity
        if before == Activity.HOST and activity != Activity.HOST:
            time.sleep(3 * _TICK_SECONDS)  # to be paused here if another has the turn

    @contextlib.contextmanager
    def interruptible(self) -> Iterator[None]:
        """Raises OutOfTime when the run winds up."""

        def interrupt(*_: Any) -> None:
            raise OutOfTime

        seconds = self._wind_up_at - time.monotonic()
        if seconds <= 0:
            raise OutOfTime
        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, min(seconds, 1e8))
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def report(self, step: str, **fields: Any) -> None:
        """Keep it to a few kilobytes: the scheduler would wait for ever on half a message."""
        self._pipe.send(("report", step, fields))

    @contextlib.contextmanager
    def attempt(self, step: str) -> Iterator[None]:
        """An exception fails this step alone. A step that runs out of time has no result."""
        self._pipe.send(("begin", step))
        try:
            yield
        except OutOfTime:
            pass
        except Refused as refusal:
            self.report(step, missing="refused", refusal=str(refusal)[:1000])
        except Exception as error:
            traceback.print_exc()
            self.report(step, failure=describe(error))
        self._pipe.send(("end",))

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """The device is this task's alone. Others go on with their work on the host."""
        self._ask("turn")
        try:
            yield
        finally:
            self._pipe.send(("release",))

    def pause_all_others(self) -> None:
        """For the rest of the turn, the host is this task's too."""
        self._ask("alone")

    def _ask(self, request: str) -> None:
        self._pipe.send((request,))
        self._pipe.recv()


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".strip()[:1000]


def _serve(link: Link, task: Task) -> None:
    os.setpgrp()  # so that signals reach its compilers too
    try:
        task.function(link, list(task.rows), *task.arguments)
    except OutOfTime:
        pass
    except Exception as error:
        traceback.print_exc()
        link._pipe.send(("error", describe(error)))
    sys.stdout.flush()
    os._exit(0)  # without waiting for threads, or for a broken device


class _Worker:
    def __init__(self, task: Task, wind_up_at: float) -> None:
        self.task, self.left = task, dict(task.rows)
        self.step: str | None = None
        self.ending = ""
        self.paused = False
        self.activity = _SPAWN.RawValue("i", Activity.HOST)
        self.last_active = time.monotonic()
        self.pipe, theirs = _SPAWN.Pipe()
        link = Link(theirs, self.activity, wind_up_at)
        self.process = _SPAWN.Process(target=_serve, args=(link, task))
        self.process.start()
        theirs.close()

    def send_signal(self, number: int) -> None:
        assert self.process.pid
        for send in (os.kill, os.killpg):  # it has no group until it has started
            with contextlib.suppress(ProcessLookupError):
                send(self.process.pid, number)

    def pause(self, paused: bool) -> None:
        if paused != self.paused:
            self.paused = paused
            self.send_signal(signal.SIGSTOP if paused else signal.SIGCONT)


class Scheduler:
    def __init__(
        self, tasks: list[Task], jobs: int, turn_seconds: float, changed: Callable[[Record], None]
    ) -> None:
        """Tasks start in their order. `changed` is called with each row that gains a field.
        A task whose turn lasts longer than `turn_seconds` is taken to have hung."""
        self.turn_seconds = turn_seconds
        self.waiting, self.jobs, self.changed = list(tasks), jobs, changed
        self.workers: list[_Worker] = []
        self.queue: list[_Worker] = []  # for turns; the first is the holder
        self.alone = False  # the holder has asked for the host too
        self.granted_at: float | None = None
        self.wind_up_at = math.inf

    def run(self, seconds: float) -> None:
        """Until every task has ended, or for that long."""
        deadline = time.monotonic() + seconds
        self.wind_up_at = time.monotonic() + seconds * (1 - _WINDING_UP)
        try:
            while (self.waiting or self.workers) and time.monotonic() < deadline:
                if time.monotonic() > self.wind_up_at:
                    self.waiting.clear()
                while self.waiting and len(self.workers) < self.jobs and not self.alone:
                    self.workers.append(_Worker(self.waiting.pop(0), self.wind_up_at))
                wait([worker.pipe for worker in self.workers], _TICK_SECONDS)
                for worker in list(self.workers):
                    self._attend_to(worker)
                self._share_out()
        finally:
            for worker in self.workers:
                worker.send_signal(signal.SIGKILL)
            for worker in self.workers:
                worker.process.join()

    def _attend_to(self, worker: _Worker) -> None:
        now = time.monotonic()
        if worker.activity.value != Activity.DRAINING or worker.paused:
            worker.last_active = now
        held = now - self.granted_at if self.granted_at and worker is self.queue[0] else 0
        hung = held > self.turn_seconds or now - worker.last_active > _DRAIN_SECONDS
        if hung:
            worker.ending = "it hung"
        ended = hung or not worker.process.is_alive()
        try:
            while worker.pipe.poll():
                self._receive(worker, *worker.pipe.recv())
        except (EOFError, ConnectionError):
            ended = True
        if ended:
            self._retire(worker)

    def _receive(self, worker: _Worker, kind: str, *content: Any) -> None:
        match kind:
            case "begin":
                worker.step = content[0]
                del worker.left[content[0]]
            case "end":
                worker.step = None
            case "report":
                self._update(worker.task.rows[content[0]], content[1])
            case "error":
                worker.ending = content[0]
            case "turn":
                self.queue.append(worker)
            case "alone":
                self.alone, self.granted_at = True, None
            case "release":
                self._leave_queue(worker)

    def _update(self, row: Record, fields: Record) -> None:
        row.update({key: value for key, value in fields.items() if value is not None})
        self.changed(row)

    def _leave_queue(self, worker: _Worker) -> None:
        if self.queue and worker is self.queue[0]:
            self.alone, self.granted_at = False, None
        if worker in self.queue:
            self.queue.remove(worker)

    def _retire(self, worker: _Worker) -> None:
        worker.send_signal(signal.SIGKILL)
        worker.process.join()
        worker.pipe.close()
        self.workers.remove(worker)
        self._leave_queue(worker)

        if time.monotonic() > self.wind_up_at and not worker.step:
            return
        failed = [worker.step] if worker.step else []
        if len(worker.left) == len(worker.task.rows):  # a new process would get no further
            failed = list(worker.left)
        elif worker.left:
            self.waiting.insert(0, worker.task._replace(rows=worker.left))
        why = worker.ending or f"the process ended with status {worker.process.exitcode}"
        for step in failed:
            self._update(worker.task.rows[step], {"failure": why})

    def _share_out(self) -> None:
        """Pauses whoever would disturb the holder, and lets it go ahead once the device is idle."""
        holder = self.queue[0] if self.queue else None
        draining = False
        for worker in self.workers:
            activity = worker.activity.value
            # One that is draining runs on, or a kernel that hangs could not be traced to it.
            drains = activity == Activity.DRAINING and not worker.paused
            disturbs = self.alone or activity != Activity.HOST
            worker.pause(holder not in (None, worker) and disturbs and not drains)
            draining |= drains
        if holder and not self.granted_at and not draining:
            self.granted_at = time.monotonic()
            with contextlib.suppress(ConnectionError):  # it has died, as the next tick will find
                holder.pipe.send(None)
