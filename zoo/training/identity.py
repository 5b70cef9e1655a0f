"""The part of a run's checkpoints that never changes, and whether a resume still matches it."""

from __future__ import annotations

import os
import platform
from importlib.metadata import version

import numpy as np

import zoo
from zoo import device as devices
from zoo import settings
from zoo.checkpoint import Checkpoint
from zoo.console import listed, notice
from zoo.errors import InputError
from zoo.ranks import Ranks
from zoo.training.sources import start_anew
from zoo.training.task import Task

# They say how to start this invocation, not what the run is.
_UNSAVED = ("out", "resume", "overwrite")
_OF_A_RANK = {"device", "threads"}


def identify(model: str, task: Task, ranks: int = 1) -> Checkpoint:
    config = settings.to_plain(task.config)
    if config["epochs"] or config["steps"]:
        config["minutes"] = None  # A pause, for this invocation alone.
    if config["init"] and os.path.exists(config["init"]):
        config["init"] = os.path.abspath(config["init"])
    machine = {name: version(name) for name in ("numpy", "numba")} | {
        "chainer-zoo": zoo.__version__,
        "system": f"{platform.system()} {platform.machine()}",
        "processor": devices.processor(task.device),
    }
    if task.device.xp is not np:
        machine |= {"cupy": task.device.xp.__version__, "tf32": str(task.config.tf32)}
    if not task.fused:  # BLAS sums in an order that depends on its threads.
        machine["threads"] = str(task.config.threads or devices.usable_cores())
    if ranks > 1:
        machine["ranks"] = str(ranks)
    learned = task.learned()
    arrays = {name: value for name, value in learned.items() if isinstance(value, np.ndarray)}
    return Checkpoint(
        model=model,
        config={name: value for name, value in config.items() if name not in _UNSAVED},
        learned={name: value for name, value in learned.items() if name not in arrays},
        learned_arrays=arrays,
        run={"data_sha256": task.data_hashes(), "machine": machine},
    )


def check_ranks(identity: Checkpoint, task: Task, ranks: Ranks, is_resumed: bool) -> None:
    """All must have the same settings and data, and a slice of the batch that is large enough."""
    own = identity.config | {"the data": identity.run["data_sha256"]}
    first, *others = ranks.gathered(own)
    for rank, other in enumerate(others, 1):
        if names := [key for key in first.keys() - _OF_A_RANK if other.get(key) != first[key]]:
            raise InputError(f"Ranks 0 and {rank} differ in {listed(sorted(names))}.")
    size, slice_size = task.config.batch_size, task.config.accumulate * task.smallest_slice
    if others and size < ranks.size * slice_size:
        flags = ["--batch-size", str(ranks.size * slice_size)]
        mend = "Use no more ranks" + ("" if is_resumed else ", or a larger batch")
        raise InputError(
            f"A batch of {size} is shared by all ranks, and is enough for "
            f"{max(size // slice_size, 1)}. {mend}.",
            flags=() if is_resumed else flags,
        )


def compare_with_saved(identity: Checkpoint, last: Checkpoint) -> None:
    """Other data is an error. Another machine gets a notice."""
    now, then = identity.run["data_sha256"], last.run["data_sha256"]
    if changed := [settings.flag(name) for name in now | then if now.get(name) != then.get(name)]:
        raise InputError(
            f"{listed(changed)} is not the data that this run began with. {start_anew(last)}"
        )
    now, then = ({"ranks": "1"} | own.run["machine"] for own in (identity, last))
    if changed := [
        f"{key} was {then.get(key)}, is {now[key]}" for key in now if now[key] != then.get(key)
    ]:
        notice(f"The run goes on, but may differ from an unbroken one: {listed(changed)}.")
