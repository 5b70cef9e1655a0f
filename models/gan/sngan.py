"""Residual GANs with spectral normalisation: SNGAN (Miyato et al., arXiv:1802.05957), with a
projection discriminator (arXiv:1802.05637), and SAGAN (Zhang et al., arXiv:1805.08318)."""

from __future__ import annotations

import itertools
from typing import Any

import chainer
import chainer.functions as F
import chainer.links as L

from zoo.links import Convolution2D
from zoo.models.gan.layers import (
    Generator,
    Norm,
    SelfAttention,
    as_pictures,
    normalized,
    sides,
    widths,
)
from zoo.ops import activate, average_pooling_2d, global_average_pooling_2d, upsample_2d

_WEIGHTS = chainer.initializers.GlorotUniform()
_LARGEST_ATTENDED = 32


class SNGANGenerator(Generator):
    """Its noise is standard normal. With ``classes``, its normalisation is conditional."""

    attends = False

    def __init__(
        self, size: int = 32, channels: int = 3, classes: int = 0, *,
        noise_size: int = 64, width: int = 16, max_width: int = 128,
    ) -> None:  # fmt: skip
        super().__init__()
        self.noise_size, self.classes, self.sides = noise_size, classes, sides(size)
        own, spectral = widths(len(self.sides), width, max_width)[::-1], self.attends
        self.attended = _attended_side(size)
        with self.init_scope():
            start = L.Linear(noise_size, self.sides[0] ** 2 * own[0], initialW=_WEIGHTS)
            self.start = normalized(start, spectral)
            blocks = (_UpBlock(*pair, classes, spectral) for pair in itertools.pairwise(own))
            self.blocks = chainer.ChainList(*blocks)
            attended = own[self.sides.index(self.attended)]
            self.attention = SelfAttention(attended) if self.attends else None
            self.norm = Norm(own[-1])
            self.paint = _convolution(own[-1], channels, 3, spectral)

    def forward(self, noise: Any, labels: Any = None) -> chainer.Variable:
        self.check_input(noise, labels)
        h = as_pictures(self.start(noise), self.sides[0])
        for block, side in zip(self.blocks, self.sides[1:], strict=True):
            h = block(h, labels)
            if self.attention is not None and side == self.attended:
                h = self.attention(h)
        return self.paint(self.norm(h), activation="tanh")


class SAGANGenerator(SNGANGenerator):
    """The same with self-attention, and with spectral normalisation of its own weights."""

    attends = True


class SNGANDiscriminator(chainer.Chain):
    """Pictures, and labels if it has classes, to scores (N,)."""

    uses_batch_statistics = False

    def __init__(
        self, size: int = 32, channels: int = 3, classes: int = 0, *,
        width: int = 16, max_width: int = 128, attends: bool = False,
    ) -> None:  # fmt: skip
        super().__init__()
        halved = sides(size)[-2::-1]
        own = widths(len(halved) + 1, width, max_width)
        self.attended = halved.index(_attended_side(size))
        with self.init_scope():
            self.blocks = chainer.ChainList(
                _DownBlock(channels, own[0], own[1], is_first=True),
                *(_DownBlock(a, a, b) for a, b in itertools.pairwise(own[1:])),
                _DownBlock(own[-1], own[-1], own[-1], halves=False),
            )
            self.attention = SelfAttention(own[self.attended + 1]) if attends else None
            self.out = normalized(L.Linear(own[-1], 1, initialW=_WEIGHTS))
            self.embed = normalized(L.EmbedID(classes, own[-1], _WEIGHTS)) if classes else None

    def forward(self, x: Any, labels: Any = None) -> chainer.Variable:
        if self.embed is not None and labels is None:
            raise ValueError("This discriminator has classes, so it needs labels.")
        for number, block in enumerate(self.blocks):
            x = block(x)
            if self.attention is not None and number == self.attended:
                x = self.attention(x)
        h = global_average_pooling_2d(activate(x, "relu")) * (x.shape[2] * x.shape[3])
        scores = self.out(h).reshape(-1)
        return scores if self.embed is None else scores + F.sum(self.embed(labels) * h, axis=1)


class _UpBlock(chainer.Chain):
    def __init__(self, before: int, after: int, classes: int, spectral: bool) -> None:
        super().__init__()
        with self.init_scope():
            self.norm1, self.norm2 = Norm(before, classes), Norm(after, classes)
            self.conv1 = _convolution(before, after, 3, spectral, nobias=True)
            self.conv2 = _convolution(after, after, 3, spectral, nobias=True)
            self.shortcut = _convolution(before, after, 1, spectral, nobias=True)

    def forward(self, x: Any, labels: Any) -> chainer.Variable:
        h = self.conv1(upsample_2d(self.norm1(x, labels)))
        # A 1 x 1 layer gives the same ahead of the enlargement, for a quarter of the work.
        return self.conv2(self.norm2(h, labels), residual=upsample_2d(self.shortcut(x)))


class _DownBlock(chainer.Chain):
    def __init__(
        self, before: int, within: int, after: int, *, is_first: bool = False, halves: bool = True
    ) -> None:
        super().__init__()
        self.is_first = is_first
        with self.init_scope():
            self.conv1, self.conv2 = _convolution(before, within, 3), _convolution(within, after, 3)
            self.shortcut = _convolution(before, after, 1, nobias=True) if halves else None

    def forward(self, x: Any) -> chainer.Variable:
        h = self.conv1(x if self.is_first else activate(x, "relu"), activation="relu")
        if self.shortcut is None:
            return self.conv2(h, residual=x)
        pooled = average_pooling_2d(self.conv2(h), 2)
        return self.shortcut(average_pooling_2d(x, 2), residual=pooled)


def _convolution(
    before: int, after: int, size: int, spectral: bool = True, nobias: bool = False
) -> Any:
    return normalized(Convolution2D(before, after, size, 1, size // 2, nobias, _WEIGHTS), spectral)


def _attended_side(size: int) -> int:
    return max(side for side in sides(size)[:-1] if side <= _LARGEST_ATTENDED)
