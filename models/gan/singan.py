"""SinGAN (Shaham et al., arXiv:1905.01164): a pyramid of generators, from one picture."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import chainer
import chainer.functions as F
import numpy as np
from PIL import Image

from zoo.links import Convolution2D
from zoo.ops import batch_normalization

Size = tuple[int, int]

MARGIN = 5  # Five unpadded 3 x 3 layers lose this much on each side.
_WEIGHTS = chainer.initializers.Normal(0.02)


class SinGAN(chainer.Chain):
    """Noise for each level, coarsest first, to a picture (1, channels, H, W) from about -1 to 1.

    The noise decides the size: see ``pyramid_noise``. ``widths`` has each level's channels. The
    persistent ``amplitudes`` scale each level's noise.
    """

    def __init__(self, channels: int = 3, widths: Sequence[int] = (32, 32)) -> None:
        super().__init__()
        with self.init_scope():
            self.levels = chainer.ChainList(*(_Level(channels, width) for width in widths))
        self.channels = channels
        self.add_persistent("amplitudes", np.ones(len(widths), np.float32))

    def forward(self, noises: Sequence[Any], picture: Any = None, first: int = 0) -> Any:
        """With a ``picture``, it stands for all that the levels below ``first`` would have made."""
        for level, noise in enumerate(noises, first):
            own, size = self.levels[level], noise.shape[2:]
            dtype = own.gamma.dtype
            if picture is None:
                picture = self.xp.zeros((1, self.channels, *size), dtype)
            picture = resized(picture, size)
            noisy = picture + F.cast(noise, dtype) * self.amplitudes[level].astype(dtype)
            picture = picture + own(F.pad(noisy, [(0, 0)] * 2 + [(MARGIN, MARGIN)] * 2, "constant"))
        return picture


class _Level(chainer.Chain):
    """It normalises by each picture's own statistics, in sampling too."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        with self.init_scope():
            self.layers = _five_layers(channels, width, channels, _WEIGHTS, nobias=True)
            self.gamma, self.beta = (chainer.Parameter(start, (4, width)) for start in (1, 0))

    def forward(self, x: Any) -> chainer.Variable:
        for layer, gamma, beta in zip(
            self.layers, F.separate(self.gamma), F.separate(self.beta), strict=False
        ):
            x = batch_normalization(layer(x), gamma, beta, activation="leaky_relu")
        return self.layers[-1](x, activation="tanh")


class PatchDiscriminator(chainer.Chain):
    """A score for each patch of 11 x 11 pixels.

    It has none of the paper's batch normalisation, which Hinz et al. (arXiv:2003.11512) found
    needless. Its gradient penalty then runs on fused ops.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        with self.init_scope():
            self.layers = _five_layers(
                channels, width, 1, chainer.initializers.HeNormal(0.7), False
            )

    def forward(self, x: Any) -> chainer.Variable:
        for layer in self.layers[:-1]:
            x = layer(x, activation="leaky_relu")
        return self.layers[-1](x)


def pyramid_noise(sizes: Sequence[Size], seed: Any = 0, channels: int = 3) -> list[np.ndarray]:
    """For levels of these heights and widths. The coarsest has the same noise in each channel."""
    rng, noises = np.random.default_rng(seed), []
    for level, size in enumerate(sizes):
        noise = rng.standard_normal((1, channels if level else 1, *size), np.float32)
        noises.append(noise.repeat(channels // noise.shape[1], axis=1))
    return noises


def resized(picture: Any, size: Sequence[int]) -> Any:
    """Bicubic, as Pillow does it."""
    if tuple(size) == picture.shape[2:]:
        return picture
    xp = chainer.backend.get_array_module(picture)
    down, across = (
        xp.asarray(_resampling(old, new), picture.dtype)
        for old, new in zip(picture.shape[2:], size, strict=True)
    )
    wide = F.linear(picture, across, n_batch_axes=3)
    return F.swapaxes(F.linear(F.swapaxes(wide, 2, 3), down, n_batch_axes=3), 2, 3)


@functools.lru_cache(256)
def _resampling(old: int, new: int) -> np.ndarray:
    identity = Image.fromarray(np.eye(old, dtype=np.float32))
    return np.array(identity.resize((old, new), Image.Resampling.BICUBIC))


def _five_layers(channels: int, width: int, out: int, weights: Any, nobias: bool) -> Any:
    pairs = itertools.pairwise([channels, *[width] * 4])
    inner = (Convolution2D(*pair, 3, nobias=nobias, initialW=weights) for pair in pairs)
    return chainer.ChainList(*inner, Convolution2D(width, out, 3, initialW=weights))
