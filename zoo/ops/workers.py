"""Threads that stay awake between jobs.

Waking a thread takes about 0.1 ms, and a step of a small network has hundreds of jobs that are
hardly longer. So whoever waits first spins briefly, without the GIL, and sleeps only after that.
It does not yield: a scheduler may leave a yielding thread on its caller's core for minutes.
"""

from __future__ import annotations

import atexit
import contextlib
import contextvars
import functools
import os
import platform
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from zoo.ops.jit import kernel

_SPIN_SECONDS = 1.5e-4  # Longer gains little, and is dear where threads outnumber cores.
_POSTED, _DONE, _UNWATCHED = 0, 16, 32  # Counters, on cache lines of their own.
_CAN_PAUSE = platform.machine().lower() in ("x86_64", "amd64")


@contextlib.contextmanager
def helped(work: Callable[[], None], helpers: int) -> Iterator[None]:
    """Offer ``work`` to that many threads. On leaving, wait for those that took it up."""
    idle, jobs = _idle_workers(os.getpid()), []
    with contextlib.ExitStack() as stack:
        for _ in range(helpers):
            try:
                worker = idle.pop()
            except IndexError:
                worker = _Worker()
            stack.callback(idle.append, worker)
            jobs.append(worker.offer(work))
            stack.callback(worker.withdraw_or_wait, jobs[-1])
        yield
    for job in jobs:
        if job.error:
            raise job.error


class _Job:
    def __init__(self, work: Callable[[], None]) -> None:
        self.work: Callable[[], None] | None = work
        self.context = contextvars.copy_context()  # It carries NumPy's error settings.
        self.claim = threading.Lock()
        self.error: BaseException | None = None

    def run(self) -> None:
        with self.claim:
            try:
                if work := self.work:
                    self.context.run(work)
            except BaseException as error:  # noqa: BLE001 - raised again in the caller
                self.error = error


class _Worker:
    def __init__(self) -> None:
        self._counters = np.zeros(_UNWATCHED + 1, np.int64)
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._posted = 0
        self._turns = _turns_to_spin()
        self._thread = threading.Thread(target=self._serve, name="zoo-worker", daemon=True)
        self._thread.start()
        atexit.register(self._stop)

    def offer(self, work: Callable[[], None]) -> _Job:
        self._jobs.put(job := _Job(work))
        self._posted += 1
        self._counters[_POSTED] = self._posted
        return job

    def withdraw_or_wait(self, job: _Job) -> None:
        job.work = None
        if job.claim.locked():
            _spin(self._counters, _UNWATCHED, 0, _DONE, self._posted, self._turns)
        with job.claim:
            pass

    def _serve(self) -> None:
        done = 0
        while True:
            _spin(self._counters, _DONE, done, _POSTED, done + 1, self._turns)
            if not (job := self._jobs.get()):
                return
            job.run()
            del job  # Its error would hold on to arrays.
            done += 1

    def _stop(self) -> None:
        """Python must not unload the kernel that it may be spinning in."""
        self._jobs.put(None)
        self._thread.join()


@functools.cache
def _idle_workers(process: int) -> list[_Worker]:
    """For each process, since a user's fork inherits the workers but not their threads."""
    return []


@functools.cache
def _turns_to_spin() -> int:
    """The wait, in turns of the loop on this machine."""
    counters, turns, seconds = np.zeros(_UNWATCHED + 1, np.int64), 2000, []
    for _ in range(5):
        began = time.perf_counter()
        _spin(counters, _UNWATCHED, 0, _DONE, 1, turns)
        seconds.append(max(time.perf_counter() - began, 1e-7))
    return round(turns * _SPIN_SECONDS / min(seconds))


@intrinsic
def _fresh(typing: Any, counters: Any, index: Any) -> Any:
    """``counters[index]``, which the compiler may not lift out of a loop."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if _CAN_PAUSE:  # It leaves a shared core to the other hyperthread.
            nothing = ir.FunctionType(ir.VoidType(), [])
            builder.call(builder.module.declare_intrinsic("llvm.x86.sse2.pause", fnty=nothing), [])
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        return builder.load_atomic(builder.gep(array.data, [arguments[1]]), "acquire", 8)

    return numba.int64(counters, numba.intp), build


@kernel
def _spin(counters: Any, own: int, value: int, other: int, goal: int, turns: int) -> None:
    """Set one counter, then wait a while for another to reach its goal.

    The counters are only hints: the queue and the lock are what order the threads.
    """
    counters[own] = value
    for _ in range(turns):
        if _fresh(counters, other) >= goal:
            return
