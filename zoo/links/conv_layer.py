"""The one kind of layer that both classifiers are made of."""

from __future__ import annotations

from typing import Any

import chainer

from zoo.links import BatchNormalization, Convolution2D

_EPS = 1e-5  # PyTorch's, which imported weights were trained with.


class ConvLayer(chainer.Chain):
    """Convolution, batch normalisation, an optional residual add and ReLU, as fused ops."""

    def __init__(self, in_channels: int, width: int, ksize: int = 3, stride: int = 1) -> None:
        super().__init__()
        with self.init_scope():
            self.conv = Convolution2D(in_channels, width, ksize, stride, ksize // 2, nobias=True)
            self.bn = BatchNormalization(width, eps=_EPS)

    def forward(self, x: Any, residual: Any = None, *, relu: bool = True) -> chainer.Variable:
        return self.conv(x, norm=self.bn, residual=residual, activation="relu" if relu else None)
