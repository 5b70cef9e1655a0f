"""Telling the user when SEE's regions have gone wrong, and what to try."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from zoo.models.ocr.reading import Reading

_MANY = 0.4
_SMALLEST, _CLOSE = 4, 2  # Pixels.
ADVICE = {
    "missing": "No region is found in many pictures. Their text may be too small for the "
    "localiser: try a lower --shrink or a larger --image-size.",
    "tiny": "The regions have collapsed to a few pixels. Lower --tightness or --area-factor.",
    "outside": "The regions have left the picture. Lower --lr, and set --zoom near a word's width.",
    "same": "The regions have collapsed onto one another. Check that every label lists its words "
    "in one order, such as left to right.",
}


def faults(readings: Sequence[Reading], size: Sequence[int]) -> list[str]:
    """Keys of ``ADVICE``, for pictures of that height and width which all hold text."""
    by_picture = [np.array([own.corners for own in each.regions]) for each in readings]
    corners = np.concatenate([own.reshape(-1, 4, 2) for own in by_picture] or [np.empty((0, 4, 2))])
    centres = corners.mean(axis=1)
    signs = {
        "missing": [not len(own) for own in by_picture],
        "tiny": np.linalg.norm(np.diff(corners, axis=1), axis=2).min(axis=1) < _SMALLEST,
        "outside": ((centres < 0) | (centres > size[::-1])).any(axis=1),
        "same": [
            np.linalg.norm((a - b).mean(axis=0)) < _CLOSE
            for own in by_picture
            for a, b in itertools.pairwise(own)
        ],
    }
    return [name for name, own in signs.items() if len(own) and np.mean(own) > _MANY]
