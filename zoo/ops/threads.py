"""The one thread pool.

Kernels are serial and release the GIL. An op cuts its work into large pieces, by shape alone, and
each worker takes a piece and calls a single-threaded BLAS itself. Results come back in order, so
they depend on neither timing nor the number of threads. Only where no sum crosses a cut may the
pieces follow ``thread_count``. ``benchmarks/threads.py`` times the alternatives.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

import scipy.linalg.cython_blas  # noqa: F401 - the kernels' BLAS must be loaded before it is limited
import threadpoolctl

from zoo.device import usable_cores
from zoo.ops.heap import keep_freed_memory
from zoo.ops.workers import helped

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_count: ContextVar[int | None] = ContextVar("zoo_threads", default=None)


@contextlib.contextmanager
def use_threads(count: int | None = None, *, blas: bool = False) -> Iterator[None]:
    """Run fused ops on ``count`` threads; by default, on all the cores that are allowed.

    Meanwhile BLAS is held to one thread, because its idle workers spin and would fight ours for the
    cores. Wrap your own training loop in this. With ``blas=True``, BLAS keeps ``count`` threads
    between fused ops, which suits a network whose heavy layers are stock ones.
    """
    keep_freed_memory()
    count = count or usable_cores()
    token = _count.set(count)
    try:
        with _blas().limit(limits=count) if blas else _serial_blas:
            yield
    finally:
        _count.reset(token)


def thread_count() -> int:
    return _count.get() or usable_cores()


def cut(size: int, parts: int) -> list[slice]:
    """``range(size)`` in that many even slices, or in fewer if one would be empty."""
    parts = max(min(parts, size), 1)
    return [slice(size * part // parts, size * (part + 1) // parts) for part in range(parts)]


def run_pieces(work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    """``[work(piece) for piece in pieces]``, shared between this thread and the pool."""
    results: list[Any] = [None] * len(pieces)
    waiting = iter(range(len(pieces)))

    def drain() -> None:
        try:
            for index in waiting:
                results[index] = work(pieces[index])
        except BaseException:
            collections.deque(waiting, maxlen=0)  # The others need not go on.
            raise

    helpers = min(thread_count(), len(pieces)) - 1
    with _serial_blas, helped(drain, helpers) if helpers > 0 else contextlib.nullcontext():
        drain()
    return results


@functools.cache
def _blas() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread for as long as any thread is inside."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._limit = _blas().limit(limits=1)
            self._holders += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._limit.restore_original_limits()


_serial_blas = _SerialBlas()
