"""Which parts of an input a model's output is owed to."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import chainer
import chainer.functions as F
import numpy as np

from zoo.console import warn
from zoo.device import to_host

METHODS = "integrated", "gradient", "smoothgrad", "occlusion"
_FIRST_POINTS, _MOST_POINTS, _TOLERANCE = 16, 2048, 0.005
_NOISY_COPIES, _NOISE = 32, 0.15


class Attribution(NamedTuple):
    """``scores`` has the input's shape, less its channels. ``baseline`` is the output for zeros."""

    scores: np.ndarray
    output: float
    baseline: float


def attribute(
    function: Callable[[chainer.Variable], chainer.Variable],
    x: Any,
    by: str = "integrated",
    *,
    channel_axis: int = 0,
    window: int = 1,
    batch_size: int = 16,
    seed: int = 0,
) -> Attribution:
    """Score each place of one input. A positive score raises the output.

    Args:
        function: From copies of the input (K, ...) to a number for each (K,). It runs in test mode.
        x: One input, on the function's device.
        by: ``gradient``: the gradient times the input. ``smoothgrad``: the same, as a mean over
            noisy copies (Smilkov et al., arXiv:1706.03825). ``integrated``: as a mean along the
            line from zeros, with as many points as make the scores add up to the output less the
            baseline (Sundararajan et al., arXiv:1703.01365). ``occlusion``: how far the output
            falls when a window is zeroed (Zeiler and Fergus, arXiv:1311.2901).
        channel_axis: The axis that scores are summed over.
        window: The side of what is occluded. Windows overlap by half.
        batch_size: Copies in one call.
    """
    if by not in METHODS:
        raise ValueError(f"by is one of {', '.join(METHODS)}, not {by!r}.")
    model, x = _Model(function, chainer.backend.get_device_from_array(x), batch_size), to_host(x)
    output, baseline = model.outputs([x, np.zeros_like(x)])
    if by == "occlusion":
        return Attribution(_occluded(model, x, output, channel_axis, window), output, baseline)
    if by == "integrated":
        slopes = _integrated(model, x, output - baseline)
    elif by == "smoothgrad":
        rng, spread = np.random.default_rng(seed), _NOISE * float(np.ptp(x))
        noisy = (x + rng.normal(0, spread, x.shape).astype(x.dtype) for _ in range(_NOISY_COPIES))
        slopes = model.gradient_sum(noisy) / _NOISY_COPIES
    else:
        slopes = model.gradient_sum([x])
    return Attribution((slopes * x).sum(axis=channel_axis), output, baseline)


class _Model(NamedTuple):
    function: Callable[[chainer.Variable], chainer.Variable]
    device: Any
    batch_size: int

    def outputs(self, copies: Iterable[np.ndarray]) -> list[float]:
        with chainer.using_config("train", False), chainer.no_backprop_mode():
            return [
                y for own in self._batches(copies) for y in to_host(self.function(own)).tolist()
            ]

    def gradient_sum(self, copies: Iterable[np.ndarray]) -> Any:
        with chainer.using_config("train", False), chainer.force_backprop_mode():
            grads = (
                chainer.grad([F.sum(self.function(own))], [own])[0] for own in self._batches(copies)
            )
            return sum(to_host(grad).sum(axis=0, dtype=float) for grad in grads)

    def _batches(self, copies: Iterable[np.ndarray]) -> Iterator[chainer.Variable]:
        source = iter(copies)
        while batch := list(itertools.islice(source, self.batch_size)):
            yield chainer.Variable(self.device.send(np.array(batch)))


def _integrated(model: _Model, x: np.ndarray, change: float) -> np.ndarray:
    """By the trapezoidal rule, so that doubling the points can keep those already taken."""
    points, total = 1, model.gradient_sum([0 * x, x]) / 2
    while points < _MOST_POINTS:
        points *= 2
        total = total + model.gradient_sum(x * (at / points) for at in range(1, points, 2))
        if points >= _FIRST_POINTS and abs((total * x).sum() / points - change) <= _TOLERANCE * abs(
            change
        ):
            break
    else:
        warn(f"Integrated gradients did not add up to the change, even at {points:,} points.")
    return total / points


def _occluded(
    model: _Model, x: np.ndarray, output: float, channel_axis: int, window: int
) -> np.ndarray:
    shape = np.moveaxis(x, channel_axis, 0).shape[1:]
    starts = [
        sorted({*range(0, last, max(window // 2, 1)), last})
        for last in (max(n - window, 0) for n in shape)
    ]
    windows = [tuple(slice(at, at + window) for at in own) for own in itertools.product(*starts)]

    def without(place: tuple[slice, ...]) -> np.ndarray:
        copy = x.copy()
        np.moveaxis(copy, channel_axis, 0)[:, *place] = 0
        return copy

    falls, counts = np.zeros((2, *shape))
    for place, lowered in zip(windows, model.outputs(map(without, windows)), strict=True):
        falls[place] += output - lowered
        counts[place] += 1
    return falls / counts
