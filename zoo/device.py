"""The one module that knows about CPUs and GPUs. Array code elsewhere is written against ``xp``."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from zoo import nvidia
from zoo.console import notice, warn
from zoo.errors import InputError

__all__ = ["array_module", "select", "to_device", "to_host", "usable_cores"]

_SMALL, _ALIGNMENT = 2**18, 256  # Bytes.
_sharers = [1]
_PHILOX = 161  # cuRAND's name for it.


def select(spec: Any = "auto") -> Any:
    """The Chainer device for ``auto``, ``cpu``, ``gpu``, a number (-1 is the CPU) or a device.

    Only ``auto`` falls back to the CPU. Asking for a GPU that cannot be used is an error.
    """
    import chainer

    if isinstance(spec, chainer.backend.Device):
        return spec
    word = str(spec).strip().lower()
    if word in ("cpu", "-1", "@numpy") or (word == "auto" and not _auto_finds_a_gpu()):
        return chainer.get_device("@numpy")
    match = re.fullmatch(r"auto|gpu|cuda|(?:gpu:|cuda:|@cupy:)?([0-9]{1,4})", word)
    if not match:
        raise InputError(
            f"--device must be auto, cpu, gpu or a number (-1 is the CPU), not {spec!r}."
        )
    number = int(match[1] or 0)
    if problem := nvidia.problem(number):
        raise InputError(f"GPU {number} cannot be used: {problem}\nOr use --device cpu.")
    return chainer.get_device(f"@cupy:{number}")


def announce(device: Any, threads: int | None) -> None:
    if device.xp is np:
        count = threads or usable_cores()
        notice(f"Device: CPU, {count} thread{'s' * (count > 1)}")
    else:
        name = device.xp.cuda.runtime.getDeviceProperties(device.device.id)["name"]
        notice(f"Device: GPU {device.device.id}, {name.decode(errors='replace')}")


def processor(device: Any) -> str:
    """A name for the kind of processor. Another kind may round differently."""
    if device.xp is not np:
        return f"GPU sm_{device.device.compute_capability}"
    from llvmlite.binding import get_host_cpu_name

    return str(get_host_cpu_name())


def array_module(array: Any) -> Any:
    """``numpy`` or ``cupy``, whichever holds this array or Variable."""
    import chainer

    return chainer.backend.get_array_module(array)


def to_device(batch: Any, device: Any) -> Any:
    """Move every array in a batch: inside tuples, lists, dicts and dataclasses, at any depth.

    Anything else, such as text and None, stays as it is. So does all of it if ``device`` is None.
    """
    if device is None:
        return batch
    device = select(device)
    return _map_arrays(device.send, batch) if device.xp is np else _upload(batch, device)


def to_host(array: Any) -> np.ndarray:
    """The values of an array or Variable as a NumPy array. On a GPU this waits for them."""
    import chainer

    values = array.array if isinstance(array, chainer.Variable) else array
    return np.asarray(values if np.isscalar(values) else chainer.backend.CpuDevice().send(values))


def seed_noise(device: Any, *key: int) -> None:
    """Seed the global generators, which Chainer's noise and initializers use."""
    words = np.random.SeedSequence(key).generate_state(2)
    np.random.seed(words)  # noqa: NPY002
    if device.xp is not np:
        random = device.xp.random
        with device.device:
            # The trainer seeds at every step, and the default generator then builds its state anew.
            if random.get_random_state().method != _PHILOX:
                random.set_random_state(random.RandomState(method=_PHILOX))
            random.seed(int(words[0]) << 31 ^ int(words[1]))


@contextlib.contextmanager
def private_noise() -> Iterator[None]:
    """Give the caller's global NumPy generator back as it was."""
    state = np.random.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002


def usable_cores() -> int:
    """The cores that CPU affinity and a container's quota allow; under MPI, this rank's share."""
    return max(_allowed_cores() // _sharers[0], 1)


def share_cores(processes: int) -> None:
    _sharers[0] = processes


@functools.cache
def _allowed_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, math.ceil(min(cores or 1, _quota(Path("/sys/fs/cgroup")))))


def _quota(cgroup: Path) -> float:
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(
                int, " ".join((cgroup / name).read_text() for name in files).split()
            )
            if quota > 0:
                return quota / period
    return math.inf


@functools.cache
def _auto_finds_a_gpu() -> bool:
    """Cached, so that the advice is given once."""
    if not nvidia.is_present():
        return False
    if problem := nvidia.problem(0):
        warn(f"Using the CPU, because GPU 0 cannot be used: {problem}")
    return not problem


def _upload(batch: Any, device: Any) -> Any:
    """CuPy copies through pinned memory, without waiting. Small arrays share one such copy."""
    found: list[Any] = []

    def note(array: Any) -> Any:
        found.append(array)
        return array

    _map_arrays(note, batch)
    small = [x for x in found if type(x) is np.ndarray and x.nbytes <= _SMALL and _is_numeric(x)]
    ends = np.cumsum([0, *(-(-x.nbytes // _ALIGNMENT) * _ALIGNMENT for x in small)]).tolist()
    sent = {}
    if len(small) > 1 and ends[-1]:
        together = np.empty(ends[-1], np.uint8)
        for x, start in zip(small, ends, strict=False):
            np.ndarray(x.shape, x.dtype, together, start)[...] = x
        memory = device.send(together).data
        for x, start in zip(small, ends, strict=False):
            sent[id(x)] = device.xp.ndarray(x.shape, x.dtype, memory + start)
    return _map_arrays(lambda x: sent[id(x)] if id(x) in sent else device.send(x), batch)


def _is_numeric(array: np.ndarray) -> bool:
    return array.dtype.kind in "biufc" and array.dtype.isnative


def _map_arrays(function: Callable[[Any], Any], batch: Any) -> Any:
    import chainer

    if isinstance(batch, chainer.get_array_types()):
        return function(batch)
    if dataclasses.is_dataclass(batch) and not isinstance(batch, type):
        fields = {field.name: getattr(batch, field.name) for field in dataclasses.fields(batch)}
        return dataclasses.replace(batch, **_map_arrays(function, fields))
    if isinstance(batch, dict):
        return {key: _map_arrays(function, value) for key, value in batch.items()}
    if isinstance(batch, tuple | list):
        parts = [_map_arrays(function, part) for part in batch]
        return batch._make(parts) if hasattr(batch, "_make") else type(batch)(parts)
    return batch
