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
from zoo.training.sources import start_anew
from zoo.training.task import Task

# They say how to start this invocation, not what the run is.
_UNSAVED = ("out", "resume", "overwrite")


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
