"""From pixels to a classifier's input."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

# ImageNet's, for all data: batch normalisation follows the first layer, so others gain nothing.
_MEANS = {1: (0.449,), 3: (0.485, 0.456, 0.406)}
_DEVIATIONS = {1: (0.226,), 3: (0.229, 0.224, 0.225)}


def scaling(channels: int) -> dict[str, Any]:
    """An input is (pixel / 255 - mean) / std."""
    return {"mean": _MEANS[channels], "std": _DEVIATIONS[channels]}


def image_batch(pixels: Any) -> NDArray[np.float32]:
    """Standardised float32 (N, C, H, W), from integers of 0 to 255 shaped (N, H, W, 1 or 3)."""
    pixels = np.asarray(pixels)
    if pixels.ndim != 4 or pixels.shape[3] not in _MEANS or pixels.dtype.kind not in "ui":
        raise ValueError(
            f"Pixels are whole numbers shaped (N, H, W, 1 or 3), not {pixels.dtype} {pixels.shape}."
        )
    # Whole rows, since NumPy is slow to broadcast along an axis of three.
    mean, deviation = (
        np.tile(
            np.float32(255) * np.array(table[pixels.shape[3]], np.float32), (pixels.shape[2], 1)
        )
        for table in (_MEANS, _DEVIATIONS)
    )
    values = pixels.astype(np.float32, order="C")
    values -= mean
    values /= deviation
    return values.transpose(0, 3, 1, 2)  # The ops want the channels last in memory.
