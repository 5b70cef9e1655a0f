"""What light, a lens and a camera do to a picture. Real pictures get it too, as augmentation."""

from __future__ import annotations

import io
from random import Random

import numpy as np
from PIL import Image, ImageFilter

from zoo.datasets.pictures import as_picture

_JITTER = 0.12  # Of the shorter side: how far a corner may move outward.


def worn(picture: Image.Image, text_height: float, difficulty: float, rng: Random) -> Image.Image:
    """It may come back smaller. Blur follows the text's height, so that the text stays legible."""
    if rng.random() < 0.35 * difficulty:
        spread = text_height * rng.uniform(0.01, 0.055)
        spreads = spread * rng.uniform(0.6, 1.4), spread * rng.uniform(0.6, 1.2)
        picture = picture.filter(ImageFilter.GaussianBlur(spreads))
    if rng.random() < 0.4 * difficulty and (scale := rng.uniform(8, 22) / text_height) < 1:
        size = max(round(picture.width * scale), 2), max(round(picture.height * scale), 2)
        picture = picture.resize(size, Image.Resampling.BILINEAR)
    values = np.asarray(picture, np.float32).reshape(picture.height, picture.width, -1)
    if rng.random() < 0.3 * difficulty:
        values = _lit(values, rng)
    if rng.random() < 0.5 * difficulty:
        noise = np.random.default_rng(rng.getrandbits(63)).standard_normal(values.shape, np.float32)
        values = values + noise * (values.std() * rng.uniform(0.02, 0.25) + 0.5)
    picture = as_picture(values.clip(0, 255).astype(np.uint8))
    if rng.random() < 0.3 * difficulty and max(picture.size) < 2**15:
        stream = io.BytesIO()
        picture.save(stream, "JPEG", quality=rng.randint(15, 80))
        picture = Image.open(stream, formats=["JPEG"]).copy()
    return picture


def jittered(picture: Image.Image, most: float, askew: bool, rng: Random) -> Image.Image:
    """With its edge drawn out, and perhaps seen a little askew. Almost nothing is cut off."""
    (width, height), reach = picture.size, most * _JITTER * min(picture.size)
    pad = int(reach) + 2
    pads = [(pad, pad), (pad, pad), (0, 0)]
    padded = np.pad(np.asarray(picture).reshape(height, width, -1), pads, "edge")
    quad = [
        pad + side * is_far + (2 * is_far - 1) * reach * rng.uniform(-0.2, 1)
        for corner in ((0, 0), (0, 1), (1, 1), (1, 0))
        for side, is_far in zip(picture.size, corner, strict=True)
    ]
    if not askew:
        left, top, _, _, right, bottom, _, _ = quad
        quad = [left, top, left, bottom, right, bottom, right, top]
    return as_picture(padded).transform(
        picture.size, Image.Transform.QUAD, quad, Image.Resampling.BILINEAR
    )


def _lit(values: np.ndarray, rng: Random) -> np.ndarray:
    """A glare, a patch of shade, or the edge of a shadow."""
    height, width = values.shape[:2]
    y = (np.arange(height, dtype=np.float32)[:, None, None] - rng.random() * height) / height
    x = (np.arange(width, dtype=np.float32)[:, None] - rng.random() * width) / height
    if rng.random() < 0.6:
        patch = np.exp(-((x / rng.uniform(0.3, 2)) ** 2) - (y / rng.uniform(0.3, 1.5)) ** 2)
    else:
        patch = 0.5 + 0.5 * np.tanh(x * rng.gauss(0, 4) + y * rng.gauss(0, 8))
    return values + (rng.choice([0, 255]) - values) * (patch * rng.uniform(0.1, 0.6))
