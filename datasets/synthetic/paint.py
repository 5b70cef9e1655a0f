"""Colouring ink and its background. Grey pictures are painted in grey, which is quicker."""

from __future__ import annotations

import functools
from random import Random

import numpy as np
from PIL import Image, ImageFilter

from zoo.datasets.pictures import as_picture

_LUMA = np.array([0.299, 0.587, 0.114])
_TEXTURE_SIDE = 256


def painted(
    ink: Image.Image, text_height: float, channels: int, difficulty: float, rng: Random
) -> Image.Image:
    contrast = rng.uniform(130 - 95 * difficulty, 230)
    dark = rng.uniform(0, 255 - contrast)
    front, back = (dark, dark + contrast)[:: rng.choice([1, -1])]

    def surface(level: float, roughness: float) -> np.ndarray:
        plain = _colour(level, channels, rng)
        if roughness < 0.03:
            return plain
        return plain + texture(ink.size, rng) * _colour(contrast * roughness, channels, rng)

    def roughness(chance: float) -> float:
        return rng.uniform(0.1, 0.3) if rng.random() < chance * difficulty else rng.uniform(0, 0.08)

    alpha, step = _shares(ink), max(round(text_height * rng.uniform(0.02, 0.06)), 1)
    if rng.random() < 0.25:
        alpha = alpha + rng.uniform(0.5, 1) * (_grown(alpha, 1) - alpha)
    result = surface(back, roughness(0.25))
    other = rng.choice([0, 255, rng.uniform(0, 255), 0 if front > 128 else 255])
    effect = rng.random() / max(difficulty, 1e-9)
    if effect < 0.15:
        result = _over(result, _colour(other, channels, rng), _shadow(alpha, step, rng))
    elif effect < 0.3:
        if rng.random() < 0.3:  # Only the outline stands out.
            other, front = front, back + (front - back) * rng.uniform(0, 0.4)
        elif abs(other - front) < contrast / 2:
            other = 0 if front > 128 else 255
        result = _over(result, _colour(other, channels, rng), _grown(alpha, step))
    result = _over(result, surface(front, roughness(0.15)), alpha)
    return as_picture(result.clip(0, 255).astype(np.uint8))


def texture(size: tuple[int, int], rng: Random) -> np.ndarray:
    """(H, W, 1), about 0 with a spread of about 1."""
    down = _TEXTURE_SIDE * 0.02 ** rng.uniform(0.25, 1)
    across = min(down * size[0] / size[1] * 4 ** rng.uniform(-1, 0.5), _TEXTURE_SIDE)
    left, top = (rng.random() * (_TEXTURE_SIDE - side) for side in (across, down))
    box = left, top, min(left + across, _TEXTURE_SIDE), top + down
    part = rng.choice(_textures()).resize(size, Image.Resampling.BILINEAR, box)
    return (_shares(part) - 0.5) * 6


@functools.cache
def _textures() -> list[Image.Image]:
    """Clouds, grain, blotches with sharp edges, veins, stripes and tiles."""
    rng, fields = np.random.default_rng(0), []
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(_TEXTURE_SIDE)] * 2)) + 0.02
    y, x = np.indices(frequency.shape)
    for power in 0.5, 1, 1.5, 2.5:
        cloud = np.fft.ifft2(np.fft.fft2(rng.normal(size=x.shape)) / frequency**power).real
        cloud /= cloud.std()
        stripes = np.sin(rng.normal() * x + rng.normal() * y + cloud / 2)
        tiles = rng.normal(size=(64, 64))[y // 4, (x + 4 * (y // 4 % 2)) // 8]
        fields += [cloud, cloud, np.sign(cloud), abs(cloud), stripes, tiles + cloud / 2]
    levels = (128 + 42 * (field - field.mean()) / field.std() for field in fields)
    return [Image.fromarray(each.clip(0, 255).astype(np.uint8)) for each in levels]


def _colour(level: float, channels: int, rng: Random) -> np.ndarray:
    """Of that brightness."""
    tint = np.array([rng.gauss(0, 0.5) for _ in range(3)]) * min(level, 255 - level)
    return (level + (tint - tint @ _LUMA) * (channels == 3))[:channels].astype(np.float32)


def _shares(picture: Image.Image) -> np.ndarray:
    return np.asarray(picture)[..., None] * np.float32(1 / 255)


def _over(below: np.ndarray, colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return below + (colour - below) * alpha


def _grown(alpha: np.ndarray, pixels: int) -> np.ndarray:
    grown = alpha.copy()
    for view in (grown, grown.swapaxes(0, 1)) * pixels:
        np.maximum(view[1:], view[:-1], out=view[1:])
        np.maximum(view[:-1], view[1:], out=view[:-1])
    return grown


def _shadow(alpha: np.ndarray, step: int, rng: Random) -> np.ndarray:
    """Cast and soft, or the sides of raised letters."""
    down, across = rng.choice([(1, 1), (1, -1), (1, 0), (0, 1), (-1, 1), (0, -1)])
    copies = [
        np.roll(alpha, (down * far, across * far), (0, 1)) for far in (step, step + 1, 2 * step)
    ]
    if rng.random() < 0.5:
        return np.maximum.reduce(copies)
    cast = as_picture((rng.choice(copies) * rng.uniform(120, 255)).astype(np.uint8))
    return _shares(cast.filter(ImageFilter.BoxBlur(step * rng.random())))
