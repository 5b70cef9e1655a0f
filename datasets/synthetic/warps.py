"""Bending, turning and tilting flat ink, and cropping it as a person or a detector would."""

from __future__ import annotations

import math
from random import Random
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from zoo.datasets.synthetic.lettering import Lettering

_POINTS, _ROWS = 9, 3
_BAND_MARGIN = 0.1  # Of the text's height, above and below it.
_MOST_RISE = 2.0  # How many of its heights a text may climb or sag.


class Warped(NamedTuple):
    """``band`` (2, points, 2) runs above and below the text: x and y, as shares of the picture."""

    ink: Image.Image
    band: np.ndarray
    text_height: float


class _Warp(NamedTuple):
    """From places about the text's middle, round an arc and then through a homography."""

    curvature: float
    matrix: np.ndarray

    def forward(self, x: Any, y: Any) -> np.ndarray:
        if k := self.curvature:
            x, y = (1 / k - y) * np.sin(k * x), 1 / k - (1 / k - y) * np.cos(k * x)
        return _projected(self.matrix, x, y)

    def backward(self, x: Any, y: Any) -> np.ndarray:
        x, y = _projected(np.linalg.inv(self.matrix), x, y)
        if k := self.curvature:
            x, y = np.arctan2(k * x, 1 - k * y) / k, (1 - np.hypot(k * x, 1 - k * y)) / k
        return np.array([x, y])


def warped(lettering: Lettering, height: int, tilt: float, rng: Random) -> Warped:
    """A picture of that height. ``tilt`` scales the chance of each distortion."""
    left, top, right, bottom = lettering.box
    across, down = (right - left) / 2, (bottom - top) / 2
    warp, along = _random_warp(across, down, tilt, rng), np.linspace(-across, across, _POINTS)
    sides = np.array([[-down], [down]]) + 0 * along
    outline = warp.forward(along + 0 * sides, sides).reshape(2, -1)
    margins = [rng.uniform(-0.06, 0.3) for _ in range(4)]
    if rng.random() < 0.45:
        margins = [rng.uniform(0.05, 0.9 if side % 2 else 0.8) for side in range(4)]
    low = outline.min(axis=1) - down * np.array(margins[:2])
    span = np.maximum(outline.max(axis=1) + down * np.array(margins[2:]) - low, down / 2)
    size = max(round(height * span[0] / span[1]), 4), height
    steps = (max(_POINTS, size[0] // height), _ROWS) if warp.curvature else (1 + size[0] // 24, 2)
    xs, ys = (np.unique(np.linspace(0, a, b + 1).round()) for a, b in zip(size, steps, strict=True))
    places = np.meshgrid(low[0] + xs * span[0] / size[0], low[1] + ys * span[1] / size[1])
    sources = warp.backward(*places).transpose(1, 2, 0) + np.array([left + across, top + down])
    ink = lettering.ink.transform(
        size, Image.Transform.MESH, _mesh(xs, ys, sources), Image.Resampling.BILINEAR
    )
    band = warp.forward(along + 0 * sides, sides * (1 + 2 * _BAND_MARGIN)).transpose(1, 2, 0)
    return Warped(ink, (band - low) / span, 2 * down * height / span[1])


def _random_warp(across: float, down: float, tilt: float, rng: Random) -> _Warp:
    curvature, rise = 0.0, _MOST_RISE * down / across
    if rng.random() < 0.08 * tilt and across > 2 * down:
        curvature = rng.choice([-1, 1]) * rng.uniform(0.15, 1) * min(1.0, 3 * rise) / across
    kind = rng.random() / max(tilt, 1e-9)
    angle = rng.uniform(-0.55, 0.55) if kind < 0.08 else rng.gauss(0, 0.1 if kind < 0.3 else 0.02)
    angle = max(-rise, min(angle, rise))
    shear = rng.gauss(0, 0.2 if rng.random() < 0.25 * tilt else 0.02)
    stretch = math.exp(rng.gauss(-0.08, 0.22))
    depth = rng.uniform(-0.3, 0.3) if rng.random() < 0.25 * tilt else 0
    cos, sin = math.cos(angle), math.sin(angle)
    # Seen from the side, a line rises but its letters stay upright.
    upright = rng.random() < 0.4
    turn = (
        [[1, 0, 0], [sin, 1, 0], [0, 0, 1]]
        if upright
        else [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]
    )
    lean = [[stretch, shear * stretch, 0], [0, 1, 0], [depth / max(across, 2 * down), 0, 1]]
    return _Warp(curvature, np.array(turn) @ np.array(lean))


def _projected(matrix: np.ndarray, x: Any, y: Any) -> np.ndarray:
    u, v, w = (a * x + b * y + c for a, b, c in matrix.tolist())
    return np.array([u / w, v / w])


def _mesh(xs: np.ndarray, ys: np.ndarray, sources: np.ndarray) -> list[Any]:
    corners = [sources[:-1, :-1], sources[1:, :-1], sources[1:, 1:], sources[:-1, 1:]]
    quads, x, y = (
        np.concatenate(corners, 2).tolist(),
        xs.astype(int).tolist(),
        ys.astype(int).tolist(),
    )
    return [
        ((x[column], y[row], x[column + 1], y[row + 1]), quad)
        for row, own in enumerate(quads)
        for column, quad in enumerate(own)
    ]
