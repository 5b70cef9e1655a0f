"""DCGAN (Radford et al., arXiv:1511.06434), laid out as in Chainer's example."""

from __future__ import annotations

import itertools
import math
from typing import Any

import chainer
import chainer.links as L
import numpy as np

from zoo.links import BatchNormalization, Convolution2D, Deconvolution2D
from zoo.models.gan.layers import Generator, Norm, as_pictures, sides, widths

_WEIGHTS = chainer.initializers.Normal(0.02)
_SPARE_NOISE = 2**16


class DCGANGenerator(Generator):
    """Its noise is uniform from -1 to 1. The example has ``width=64`` and ``max_width=512``."""

    def __init__(
        self, size: int = 32, channels: int = 3, *,
        noise_size: int = 64, width: int = 32, max_width: int = 128,
    ) -> None:  # fmt: skip
        super().__init__()
        self.noise_size, self.side = noise_size, sides(size)[0]
        own = widths(len(sides(size)), width, max_width)[::-1]
        with self.init_scope():
            self.start = L.Linear(noise_size, self.side**2 * own[0], initialW=_WEIGHTS)
            self.norms = chainer.ChainList(Norm(self.side**2 * own[0]), *map(Norm, own[1:]))
            self.layers = chainer.ChainList(
                *(
                    Deconvolution2D(*pair, 4, 2, 1, True, initialW=_WEIGHTS)
                    for pair in itertools.pairwise(own)
                )
            )
            self.paint = Convolution2D(own[-1], channels, 3, 1, 1, initialW=_WEIGHTS)

    def forward(self, noise: Any, labels: Any = None) -> chainer.Variable:
        self.check_input(noise, labels)
        h = as_pictures(self.norms[0](self.start(noise)), self.side)
        for layer, norm in zip(self.layers, self.norms[1:], strict=True):
            h = norm(layer(h))
        return self.paint(h, activation="tanh")


class DCGANDiscriminator(chainer.Chain):
    """Pictures to scores (N,). Training adds ``noise`` to them, and ahead of each activation."""

    uses_batch_statistics = True

    def __init__(
        self, size: int = 32, channels: int = 3, *,
        width: int = 16, max_width: int = 128, noise: float = 0.2,
    ) -> None:  # fmt: skip
        super().__init__()
        own, self.noise = widths(len(sides(size)), width, max_width), noise
        self._table: Any = None
        with self.init_scope():
            self.first = Convolution2D(channels, width, 3, 1, 1, initialW=_WEIGHTS)
            self.layers, self.norms = chainer.ChainList(), chainer.ChainList()
            for before, after in itertools.pairwise(own):
                for shape in (before, after, 4, 2), (after, after, 3, 1):
                    self.layers.append(Convolution2D(*shape, 1, True, _WEIGHTS))
                    self.norms.append(BatchNormalization(after, use_gamma=False))
            self.out = L.Linear(own[-1] * sides(size)[0] ** 2, 1, initialW=_WEIGHTS)

    def forward(self, x: Any, labels: Any = None) -> chainer.Variable:
        if (noise := self._noise(x.shape)) is not None:
            x = x + 2 * noise  # The example's pixels span half of our range.
        noise = self._noise((len(x), self.first.out_channels, *x.shape[2:]))
        h = self.first(x, activation="leaky_relu", residual=noise)
        for layer, norm in zip(self.layers, self.norms, strict=True):
            h = layer(h)
            h = norm(h, activation="leaky_relu", residual=self._noise(h.shape))
        return self.out(h.transpose(0, 2, 3, 1)).reshape(-1)

    def _noise(self, shape: tuple[int, ...]) -> Any:
        """A random stretch of one fixed table: fresh numbers would cost more than the layers do."""
        if not (self.noise and chainer.config.train):
            return None
        size, start = math.prod(shape), np.random.randint(_SPARE_NOISE)  # noqa: NPY002
        table = self._table
        if (
            table is None
            or len(table) < size + _SPARE_NOISE
            or not isinstance(table, self.xp.ndarray)
        ):
            values = np.random.default_rng(0).standard_normal(size + _SPARE_NOISE, np.float32)
            table = self._table = self.device.send(values * self.noise)
        own = table[start : start + size].reshape(shape[0], *shape[2:], shape[1])
        return own.transpose(0, 3, 1, 2)
