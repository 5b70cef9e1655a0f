"""Data-parallel training: every rank runs the same code, on its own slice of each batch."""

from __future__ import annotations

import contextlib
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from zoo import device as devices
from zoo.console import notice, printable, quietly
from zoo.errors import InputError, ZooError
from zoo.installation import needing_extra
from zoo.launcher import launched_ranks
from zoo.ranks import Item, Ranks, Result
from zoo.training.nccl import GPUSums

_SECONDS_FOR_THE_OTHERS = 5
_joined_now: list[Ranks] = []


@contextlib.contextmanager
def joined() -> Iterator[Ranks]:
    """The launcher's ranks. Only the first speaks, unless another fails."""
    if _joined_now or launched_ranks() == 1:
        yield _joined_now[0] if _joined_now else Ranks()
        return
    _joined_now.append(ranks := MPIRanks())
    try:
        with quietly() if ranks.rank else contextlib.nullcontext():
            yield ranks
    except BaseException as error:
        ranks.leave(error)
        raise
    else:
        ranks.leave(None)
    finally:
        _joined_now.clear()


class MPIRanks(Ranks):
    def __init__(self) -> None:
        with needing_extra("mpi", f"Training on {launched_ranks()} ranks"):
            try:
                from mpi4py import MPI
            except RuntimeError as error:  # It found no MPI library.
                raise ImportError(str(error).splitlines()[0]) from None
        import chainermn

        if MPI.COMM_WORLD.size != launched_ranks():
            raise InputError(
                f"{launched_ranks()} ranks were started, but by another MPI than mpi4py's, so they "
                "cannot reach one another. Use the mpiexec that belongs to it."
            )
        self._mpi, self._world = MPI, MPI.COMM_WORLD.Dup()
        self._exit = self._world.Dup()  # Ranks may be waiting on the other one.
        self._group = chainermn.create_communicator("naive", self._world)
        self.rank, self.size = self._group.rank, self._group.size
        self._on_gpu: GPUSums | None = None

    def gathered(self, value: Item) -> list[Item]:
        return list(self._world.allgather(value))

    def on_first(self, work: Callable[[], Result]) -> Result:
        result: Any = None
        if self.rank == 0:
            try:
                result = work()
            except ZooError as error:
                result = error
        result = self._world.bcast(result)  # ChainerMN's refuses None.
        if isinstance(result, ZooError):
            raise result
        return result

    def largest(self, number: float) -> float:
        value = np.array([number], float)
        self._world.Allreduce(self._mpi.IN_PLACE, value, self._mpi.MAX)
        return float(value[0])

    def add_gradients(self, params: Iterable[Any], count: Any) -> Any:
        params = list(params)
        xp = params[0].xp
        grads = [xp.zeros(p.shape, p.dtype) if p.grad is None else p.grad for p in params]
        flat = self._summed(_joined([*grads, xp.asarray(count, np.float32)]))
        for param, grad in zip(params, _parted(flat, grads), strict=True):
            param.grad = grad.astype(param.dtype, copy=False)
        return flat[-1]

    @contextlib.contextmanager
    def merging(self, arrays: Callable[[], Sequence[Any]]) -> Iterator[None]:
        """So statistics are averaged, and a row of carried state comes from its own rank."""
        before = _joined(found) if (found := arrays()) else None
        yield
        if before is not None:
            xp, after = devices.array_module(before), _joined(found := arrays())
            is_changed = after != before
            total, count = self._summed(_joined([after * is_changed, is_changed])).reshape(2, -1)
            merged = xp.where(count > 0, total / xp.maximum(count, 1), before)
            for array, own in zip(found, _parted(merged, found), strict=True):
                array[...] = own

    def placed(self, device: str) -> Any:
        """Ranks that may run on the same cores share them out. Each takes the next GPU."""
        cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        place = self._mpi.Get_processor_name(), cores
        sharers = self.gathered(place).count(place)
        devices.share_cores(sharers)
        chosen = devices.select(device)
        if chosen.xp is not np:
            count = chosen.xp.cuda.runtime.getDeviceCount()
            chosen = devices.select((chosen.device.id + self._group.intra_rank) % count)
        if len(set(self.gathered(chosen.xp is np))) > 1:
            raise InputError("Only some of the ranks found a GPU. Give --device cpu or gpu.")
        if chosen.xp is not np:
            self._on_gpu = GPUSums(self, chosen, place[0])
        notice(f"Ranks: {self.size}, on {self._group.inter_size} machine(s)")
        return chosen

    def leave(self, error: BaseException | None) -> None:
        """If all fail alike, rank 0 reports it as usual. Otherwise this rank ends the job."""
        devices.share_cores(1)
        has_failed = error is not None and not isinstance(error, KeyboardInterrupt)
        request = self._exit.Ibarrier()
        deadline = time.monotonic() + _SECONDS_FOR_THE_OTHERS
        while not request.Test():
            if error is not None and time.monotonic() > deadline:
                self._abort(error)
            time.sleep(0.01)
        if not self._exit.allgather(has_failed)[0] and has_failed:
            self._abort(error)
        self._world.Free()
        self._exit.Free()

    def _abort(self, error: Any) -> None:
        if not isinstance(error, ZooError | OSError | KeyboardInterrupt):
            traceback.print_exception(error)
        message = printable(str(error) or type(error).__name__)
        print(f"error: rank {self.rank} of {self.size}: {message}", file=sys.stderr, flush=True)
        time.sleep(0.2)  # Or the launcher may drop those lines.
        self._world.Abort(2 if isinstance(error, InputError) else 1)

    def _summed(self, flat: Any) -> Any:
        if isinstance(flat, np.ndarray):
            self._world.Allreduce(self._mpi.IN_PLACE, flat)
            return flat
        assert self._on_gpu
        return self._on_gpu.summed(flat, self._summed)


def _joined(arrays: Sequence[Any]) -> Any:
    xp = devices.array_module(arrays[0])
    return xp.concatenate([array.ravel().astype(np.float32, copy=False) for array in arrays])


def _parted(flat: Any, like: Sequence[Any]) -> Iterator[Any]:
    start = 0
    for array in like:
        yield flat[start : (start := start + array.size)].reshape(array.shape)
