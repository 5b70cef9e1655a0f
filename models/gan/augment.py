"""Differentiable augmentation (Zhao et al., arXiv:2006.10738), for real and made pictures alike."""

from __future__ import annotations

from typing import Any, NamedTuple

import chainer.functions as F
import numpy as np

from zoo.ops import grid_sample

_OUTSIDE = 3  # A place on a grid that gives zeros.
_EPOCHS_TO_FULL_CHANCE, _STEPS_TO_FULL_CHANCE = 300, 20_000  # Whichever comes first.


class Changes(NamedTuple):
    """Brightness, saturation and contrast (N, 3, 1, 1, 1), and a grid that shifts and cuts out."""

    colours: Any
    grid: Any


def chance_after(epochs: float, steps: int = 0) -> float:
    """Of each change. They slow learning, and help only once pictures can be known by heart.

    (Karras et al., arXiv:2006.06676, steer it by the discriminator instead.)
    """
    return min(max(epochs / _EPOCHS_TO_FULL_CHANCE, steps / _STEPS_TO_FULL_CHANCE), 1)


def draw_changes(count: int, size: int, rng: np.random.Generator, chance: float = 1) -> Changes:
    recolours, moves, cuts = rng.random((3, count, 1)) < chance
    colours = (0, 1, 1) + recolours * (rng.random((count, 3)) - 0.5) * (1, 2, 1)
    shifts = (moves * rng.integers(-(size // 8), size // 8 + 1, (count, 2)))[..., None, None]
    places = np.indices((size, size))[::-1]
    is_cut = (abs(places - rng.integers(size, size=(count, 2, 1, 1)) + 0.5) < size / 4).all(
        1, keepdims=True
    )
    grid = np.where(
        is_cut & cuts[..., None, None], _OUTSIDE, (places + shifts) * (2 / (size - 1)) - 1
    )
    return Changes(colours[..., None, None, None].astype(np.float32), grid.astype(np.float32))


def changed(x: Any, changes: Changes | None) -> Any:
    if changes is None:
        return x
    brightness, saturation, contrast = changes.colours.swapaxes(0, 1)
    level = F.mean(x, (1, 2, 3), keepdims=True) * (1 - contrast) + brightness
    if x.shape[1] > 1:
        level = level + F.mean(x, 1, keepdims=True) * (contrast * (1 - saturation))
        contrast = contrast * saturation
    return grid_sample(x * contrast + level, changes.grid)
