"""Short runs on either device, and what is asked of them."""

import contextlib
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import cupy
import numpy as np
import pytest
from support import TINY, read_log

import zoo
from gpu.mock import record
from zoo.device import to_host
from zoo.training.optimizer import Optimizer
from zoo.training.trainer import Trainer

STEPS = 3
SMALL = TINY | {"ggnn": {"hidden_size": 12, "readout_size": 8, "forest": False}}


@dataclass
class Run:
    """The gradients at each update of the first step, and each step's activity."""

    folder: Path
    metrics: dict = field(default_factory=dict)
    gradients: list = field(default_factory=list)
    steps: list = field(default_factory=list)


class _Enough(Exception):
    pass


@contextlib.contextmanager
def noise_from_the_host():
    """Makes CuPy draw what NumPy would, so that noisy runs can be compared."""

    def by_numpy(name):
        def draw(*arguments, dtype=None, **options):
            return cupy.asarray(np.asarray(getattr(np.random, name)(*arguments, **options), dtype))

        return draw

    names = "rand", "randn", "random", "normal", "standard_normal", "uniform", "randint"
    with mock.patch.multiple(cupy.random, **{name: by_numpy(name) for name in names}):
        yield


def train(name, device, folder, stop_after=None, **settings):
    run, take_step, update, first = Run(folder), Trainer._step, Optimizer.step, []

    def watched_step(trainer):
        if len(run.steps) == stop_after:
            raise _Enough
        with record.watching() as activity:
            take_step(trainer)
        run.steps.append(activity)

    def noted_update(optimizer, *arguments):
        if not run.steps:
            params = optimizer.params.items()
            first.append({path: p.grad.copy() for path, p in params if p.grad is not None})
        update(optimizer, *arguments)

    settings = {"batch_size": 4} | SMALL.get(name, {}) | {"steps": STEPS} | settings
    with (
        mock.patch.object(Trainer, "_step", watched_step),
        mock.patch.object(Optimizer, "step", noted_update),
        mock.patch("zoo.training.report._curves", return_value=[]),
        contextlib.suppress(_Enough),
    ):
        run.metrics = zoo.train(name, out=folder, device=device, eval_every=100, **settings).metrics
    run.gradients = [{path: to_host(grad) for path, grad in own.items()} for own in first]
    return run


def train_on_both(name, folder, **settings):
    with noise_from_the_host():
        return [train(name, device, folder / device, **settings) for device in ("cpu", "gpu")]


def go_on(name, run, device, folder):
    """Take a few more steps from a run's last checkpoint, with the device's own noise."""
    shutil.copytree(run.folder, folder)
    return train(name, device, folder, STEPS, steps=1000, resume=True)


def assert_close(ours, theirs, what, share=2e-3, floor=0):
    """By norms, since a ReLU at its kink or a tie in a maximum may move a single element."""
    assert ours.shape == theirs.shape, what
    assert ours.dtype == theirs.dtype, what
    error, size = np.linalg.norm(ours - theirs), np.linalg.norm(theirs)
    assert error <= share * size + floor, f"{what}: by {error:.3g} in {size:.3g}"


def assert_same_scores(ours, theirs, what):
    assert ours.keys() == theirs.keys(), what
    for key, score in theirs.items():
        # An untrained reader's characters are near ties, so rounding picks a few of them.
        leeway = 0.02 if key.split("/")[-1].startswith("cer") else 1e-4
        is_exact = score is None or isinstance(score, str)
        expected = score if is_exact else pytest.approx(score, rel=2e-3, abs=leeway)
        assert ours[key] == expected, f"{what} in {key}: {ours[key]} and {score}"


def check_same_gradients(on_gpu, on_cpu):
    assert on_cpu
    assert on_gpu.keys() == on_cpu.keys()
    largest = max(map(np.linalg.norm, on_cpu.values()))
    for path, grad in on_cpu.items():
        assert_close(on_gpu[path], grad, f"the gradient of {path} differs", floor=1e-5 * largest)


def check_same_training(cpu, gpu):
    for on_gpu, on_cpu in zip(gpu.gradients, cpu.gradients, strict=True):
        check_same_gradients(on_gpu, on_cpu)
    for on_gpu, on_cpu in zip(read_log(gpu.folder), read_log(cpu.folder), strict=True):
        assert_same_scores(on_gpu, on_cpu, "the logs differ")
    assert_same_scores(gpu.metrics, cpu.metrics, "the test scores differ")


def check_steps_never_stall(run):
    assert run.steps
    for activity in run.steps:
        assert activity.launches
        assert not activity.stalls, activity.stalls[0]


def check_counts(run, most_launches, most_uploads):
    """A first step may set things up, so it is left out."""
    launches = max(activity.launches for activity in run.steps[1:])
    uploads = max(activity.uploads for activity in run.steps[1:])
    assert launches <= most_launches, f"too many launches: {run.steps[-1].kernels.most_common(8)}"
    assert uploads <= most_uploads, "too many uploads"
    return launches, uploads
