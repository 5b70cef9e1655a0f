"""The layer that most networks for pictures are made of."""

from __future__ import annotations

from typing import Any

import chainer
import numpy as np

from zoo.links.convolution import Convolution2D
from zoo.links.normalization import BatchNormalization
from zoo.ops.windows import Size

_EPS = 1e-5  # PyTorch's, which imported weights were trained with.


class ConvLayer(chainer.Chain):
    """Convolution, batch normalisation, an optional residual add and ReLU, as fused ops."""

    def __init__(
        self, in_channels: int, width: int, ksize: Size = 3, stride: Size = 1,
        pad: Size | None = None, decay: float = 0.9,
    ) -> None:  # fmt: skip
        super().__init__()
        pad = (np.array(ksize) // 2).tolist() if pad is None else pad
        with self.init_scope():
            self.conv = Convolution2D(in_channels, width, ksize, stride, pad, nobias=True)
            self.bn = BatchNormalization(width, decay, _EPS)

    def forward(self, x: Any, residual: Any = None, *, relu: bool = True) -> chainer.Variable:
        return self.conv(x, norm=self.bn, residual=residual, activation="relu" if relu else None)
