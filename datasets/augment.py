"""Changing a batch of pictures at random. Each takes and gives bytes shaped (N, H, W, C).

Give them ``step_noise(seed, step)``, and the result does not depend on a resume. Each rank changes
its own slice, with its own noise.
"""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from zoo.datasets.pictures import Pixels, as_picture

_STREAM = 0xA06  # Apart from the order of batches, which is also drawn from the seed.


def step_noise(seed: int, step: int, rank: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, step, _STREAM + rank])


def shifted(pixels: Pixels, most: int, rng: np.random.Generator) -> Pixels:
    """Moved by up to ``most`` pixels each way, with the edge mirrored into the gap."""
    count, height, width, channels = pixels.shape
    padded = np.pad(pixels, [(0, 0), (most, most), (most, most), (0, 0)], "reflect")
    windows = sliding_window_view(padded, (height, width, channels), axis=(1, 2, 3))
    top, left = rng.integers(0, 2 * most + 1, (2, count))
    return windows[np.arange(count), top, left, 0]


def zoomed(pixels: Pixels, least_area: float, rng: np.random.Generator) -> Pixels:
    """A random part of each, a little stretched, at full size (Szegedy et al., arXiv:1409.4842)."""
    count, height, width, channels = pixels.shape
    side = np.sqrt(rng.uniform(least_area, 1, count))
    stretch = (4 / 3) ** rng.uniform(-0.5, 0.5, count)
    sizes = np.minimum([side * stretch, side / stretch], 1).T
    starts = rng.random((count, 2)) * (1 - sizes)
    boxes = np.hstack([starts, np.minimum(starts + sizes, 1)]) * (width, height, width, height)
    result = np.empty_like(pixels)
    for at, box in enumerate(boxes.tolist()):
        part = as_picture(pixels[at]).resize((width, height), Image.Resampling.BILINEAR, tuple(box))
        result[at] = np.asarray(part).reshape(height, width, channels)
    return result


def mirrored(pixels: Pixels, which: NDArray[np.bool_]) -> Pixels:
    """Those marked in ``which`` (N,), left to right."""
    result = pixels.copy()
    result[which] = pixels[which, :, ::-1]
    return result
