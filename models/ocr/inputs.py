"""From pixels to a reader's input."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_LEAST_SPREAD = 4  # Grey levels. Fainter differences are noise, and are not blown up.


def text_picture_batch(pixels: Any) -> NDArray[np.float32]:
    """Float32 (N, C, H, W), each picture less its own mean and over its own spread.

    ``pixels`` are whole numbers from 0 to 255, shaped (N, H, W, 1 or 3).
    """
    pixels = np.asarray(pixels)
    if pixels.ndim != 4 or pixels.shape[3] not in (1, 3) or pixels.dtype.kind not in "ui":
        raise ValueError(
            f"Pixels are whole numbers shaped (N, H, W, 1 or 3), not {pixels.dtype} {pixels.shape}."
        )
    values = pixels.astype(np.float32, order="C")
    values -= values.mean(axis=(1, 2, 3), keepdims=True)
    values /= values.std(axis=(1, 2, 3), keepdims=True) + _LEAST_SPREAD
    return values.transpose(0, 3, 1, 2)
