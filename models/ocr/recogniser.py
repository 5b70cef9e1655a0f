"""Convolutions, a BiLSTM and a class for each column (Shi et al., arXiv:1507.05717)."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import chainer
import chainer.functions as F

from zoo.links import LSTM, Convolution2D
from zoo.links.conv_layer import ConvLayer
from zoo.ops.pooling import max_pooling_2d

PIXELS_A_FRAME = 4
_ROWS_MERGED = 16

# A batch holds words of one length, so its statistics are averaged over more steps than usual.
Layer = functools.partial(ConvLayer, decay=0.97)


class Trunk(chainer.ChainList):
    """(B, channels, H, W) to (B, widths[2], H/4, W/4)."""

    def __init__(self, channels: int, widths: Sequence[int]) -> None:
        first, second, third = widths
        super().__init__(
            Layer(channels, first, 5, 2),
            Layer(first, second),
            Layer(second, third),
            Layer(third, third),
        )

    def forward(self, x: Any) -> chainer.Variable:
        h = self[2](max_pooling_2d(self[1](self[0](x)), 2))
        return self[3](h, h)


class Recogniser(chainer.Chain):
    """Crops (B·views, channels, height, W) to CTC logits (B, W/4, classes)."""

    def __init__(
        self, classes: int, channels: int, height: int, widths: Sequence[int],
        hidden_size: int, layers: int, views: int = 1,
    ) -> None:  # fmt: skip
        super().__init__()
        if height % _ROWS_MERGED or len(widths) != 4:
            raise ValueError(f"It takes four widths, and a height that {_ROWS_MERGED} divides.")
        self.views, size = views, 2 * hidden_size
        with self.init_scope():
            self.trunk = Trunk(channels, widths[:3])
            self.widen = Layer(widths[2], widths[3])
            self.refine = Layer(widths[3], widths[3])
            self.merge = Layer(views * widths[3], size, (height // _ROWS_MERGED, 1), pad=0)
            self.lstm = LSTM(size, [hidden_size] * layers, bidirectional=True)
            self.out = Convolution2D(size, classes, 1)

    def forward(self, x: Any) -> chainer.Variable:
        h = self.widen(max_pooling_2d(self.trunk(x), (2, 1)))
        h = max_pooling_2d(self.refine(h, h), (2, 1))
        if self.views > 1:
            h = h.reshape(-1, self.views * h.shape[1], *h.shape[2:])
        columns = _as_sequence(self.merge(h))
        # With a way round the LSTM, the convolutions learn from the first step on.
        columns = columns + self.lstm(columns)[0]
        return _as_sequence(self.out(F.expand_dims(F.swapaxes(columns, 1, 2), 2)))


def _as_sequence(row: chainer.Variable) -> chainer.Variable:
    return F.swapaxes(F.squeeze(row, 2), 1, 2)
