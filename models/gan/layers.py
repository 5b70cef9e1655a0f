"""What the generators and discriminators are made of."""

from __future__ import annotations

from typing import Any

import chainer
import chainer.functions as F
import numpy as np

from zoo.links import BatchNormalization, Convolution2D, SpectralNormalization
from zoo.ops.embedding import embed
from zoo.ops.pooling import average_pooling_2d

chainer.global_config.zoo_gathering = False  # True while a generator's statistics are measured.


def sides(size: int) -> list[int]:
    """From the generator's first, of 4 to 7 pixels, to the full size."""
    result = [size]
    while result[0] % 2 == 0 and result[0] >= 8:
        result.insert(0, result[0] // 2)
    if not 4 <= result[0] <= 7 or len(result) < 3:
        raise ValueError(
            f"The size must be 4, 5, 6 or 7 times a power of two from 4 up, not {size}."
        )
    return result


def widths(count: int, width: int, most: int) -> list[int]:
    """From the full size down."""
    return [min(width * 2**step, max(most, width)) for step in range(count)]


def normalized(link: Any, spectral: bool = True) -> Any:
    return link.add_hook(SpectralNormalization()) if spectral else link


def as_pictures(rows: chainer.Variable, side: int) -> chainer.Variable:
    """(N, side·side·C) as (N, C, side, side), with the channels last in memory."""
    return F.transpose(rows.reshape(len(rows), side, side, -1), (0, 3, 1, 2))


class Norm(BatchNormalization):
    """Batch normalisation and ReLU, with a scale and a shift for each class, if there are any.

    Training leaves its statistics alone. They are measured for the averaged weights: see
    ``gather_statistics``. (de Vries et al., arXiv:1707.00683.)
    """

    def __init__(self, size: int, classes: int = 0) -> None:
        super().__init__(size, decay=1.0)
        with self.init_scope():
            self.by_class = chainer.Parameter(0, (classes, 2 * size)) if classes else None

    def forward(self, x: Any, labels: Any = None) -> chainer.Variable:  # type: ignore[override]
        own = {}
        if self.by_class is not None:
            scale, shift = F.split_axis(embed(labels, self.by_class), 2, 1)
            own = {"gamma": scale + self.gamma, "beta": shift + self.beta}
        gathering = chainer.config.zoo_gathering
        with chainer.using_config("train", chainer.config.train or gathering):
            return super().forward(x, activation="relu", finetune=gathering, **own)


class Generator(chainer.Chain):
    """Noise (N, noise_size), and labels (N,) if it has classes, to pictures (N, C, S, S) in ±1."""

    noise_size: int
    classes = 0

    def gather_statistics(self, batches: Any) -> None:
        """After training, measure what inference normalises by, over some (noise, labels)."""
        for norm in self.links():
            if isinstance(norm, Norm):
                norm.start_finetuning()
                norm.avg_mean[...], norm.avg_var[...] = 0, 1
        with (
            chainer.using_config("zoo_gathering", True),
            chainer.using_config("train", False),
            chainer.no_backprop_mode(),
        ):
            for batch in batches:
                self(*batch)

    def check_input(self, noise: Any, labels: Any) -> None:
        if noise.ndim != 2 or noise.shape[1] != self.noise_size:
            raise ValueError(f"Expected noise (N, {self.noise_size}), not {noise.shape}.")
        if self.classes and labels is None:
            raise ValueError(f"This generator has {self.classes} classes, so it needs labels.")


class SelfAttention(chainer.Chain):
    """Zhang et al., arXiv:1805.08318. Each pixel attends to the picture at half its size."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = max(channels // 8, 4)
        with self.init_scope():
            self.query, self.key, self.value = (
                normalized(Convolution2D(channels, width, 1, nobias=True))
                for width in (narrow, narrow, channels)
            )
            self.gamma = chainer.Parameter(np.zeros(1, np.float32))

    def forward(self, x: Any) -> chainer.Variable:
        count, channels, height, width = x.shape
        small = average_pooling_2d(x, 2)
        query, key, value = (
            F.transpose(own, (0, 2, 3, 1)).reshape(count, -1, own.shape[1])
            for own in (self.query(x), self.key(small), self.value(small))
        )
        mixed = F.matmul(F.softmax(F.matmul(query, key, transb=True), 2), value * self.gamma)
        return x + F.transpose(mixed.reshape(count, height, width, channels), (0, 3, 1, 2))
