"""SinGAN's one picture: reading it, the sizes of its levels, and how near samples come to it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from zoo.datasets.images import failure
from zoo.datasets.pictures import BadPicture, Pixels, flattened, is_grey, open_picture
from zoo.errors import InputError
from zoo.models.gan.metrics import frechet
from zoo.models.gan.singan import MARGIN, SinGAN, Size

_PATCH, _MOST_PATCHES = 7, 20_000


def read_one(path: Path, channels: int | None, bit_depth: int | None) -> Image.Image:
    """By default it stays grey or in colour, as it is."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, and singan takes one picture. For many, use sngan.")
    try:
        with open(path, "rb") as stream:
            picture = open_picture(stream)
            return flattened(picture, channels or (1 if is_grey(picture) else 3), bit_depth)
    except (BadPicture, OSError) as error:
        raise InputError(f"{path}: {failure(error).problem}.") from None


def at_size(picture: Image.Image, size: Sequence[int]) -> Pixels:
    return np.atleast_3d(np.asarray(picture.resize((size[1], size[0]), Image.Resampling.BICUBIC)))


def level_sizes(picture: Image.Image, config: Any) -> list[Size]:
    """Heights and widths, coarsest first. The factor is adjusted so that both ends fit."""
    full = np.array(picture.size[::-1]) * min(config.image_size / max(picture.size), 1)
    if full.min() < 2 * MARGIN + 2:
        raise InputError(
            f"{config.data} would be {full[1]:.0f} x {full[0]:.0f} pixels, and each side needs "
            f"{2 * MARGIN + 2}. Give a larger or squarer picture, or a larger --image-size."
        )
    shrink = min(config.min_size / full.min(), 1)
    steps = round(math.log(shrink, config.scale_factor))
    sizes = np.outer(np.geomspace(shrink if steps else 1, 1, steps + 1), full).round().astype(int)
    return [(height, width) for height, width in sizes.tolist()]


def level_widths(config: Any, count: int) -> list[int]:
    most = max(config.max_width, config.width)
    return [min(config.width * 2 ** (level // 4), most) for level in range(count)]


def build_pyramid(config: Any, sizes: Sequence[Size], channels: int) -> SinGAN:
    return SinGAN(channels, level_widths(config, len(sizes)))


def patch_scores(real: Pixels, samples: Pixels) -> dict[str, Any]:
    """The Fréchet distance between a sample's patches and the picture's, as a mean over samples.

    ``diversity`` is the paper's: each pixel's spread over the samples, over the picture's own.
    """
    own, spread = _patches(real), real.mean(axis=2).std()
    return {
        "frechet": float(np.mean([frechet(own, _patches(each)) for each in samples])),
        "diversity": float(samples.mean(axis=3).std(axis=0).mean() / spread) if spread else None,
        "count": 1,
        "count_generated": len(samples),
        "features": f"patches of {_PATCH} x {_PATCH} pixels",
    }


def _patches(pixels: Pixels) -> np.ndarray:
    step = math.ceil(math.sqrt(pixels[..., 0].size / _MOST_PATCHES))
    windows = sliding_window_view(pixels, (_PATCH, _PATCH), (0, 1))[::step, ::step]
    return windows.reshape(-1, _PATCH**2 * pixels.shape[2]) / 255
