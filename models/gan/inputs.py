"""A generator's noise, and its pictures as pixels and back."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def noise_batch(seeds: Iterable[int], size: int = 64, uniform: bool = False) -> NDArray[np.float32]:
    """(len(seeds), size). A row depends on its seed alone."""
    rows = [noise_of(np.random.default_rng(seed), (size,), uniform) for seed in seeds]
    return np.array(rows, np.float32).reshape(-1, size)


def noise_of(
    rng: np.random.Generator, shape: tuple[int, ...], uniform: bool
) -> NDArray[np.float32]:
    return (
        2 * rng.random(shape, np.float32) - 1 if uniform else rng.standard_normal(shape, np.float32)
    )


def signed(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Bytes (N, H, W, C) as (N, C, H, W) from -1 to 1."""
    return (pixels * np.float32(1 / 127.5) - 1).transpose(0, 3, 1, 2)


def as_bytes(pictures: Any) -> NDArray[np.uint8]:
    return (pictures.transpose(0, 2, 3, 1) * 127.5 + 128).clip(0, 255).astype(np.uint8, order="C")
