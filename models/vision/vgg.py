"""VGG (Simonyan and Zisserman, arXiv:1409.1556), with batch normalisation and a pooled head."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import chainer
import chainer.links as L

from zoo.links.conv_layer import ConvLayer
from zoo.ops.pooling import global_average_pooling_2d, max_pooling_2d


class VGG(chainer.Chain):
    """Pictures (N, channels, H, W) of any size to logits (N, classes).

    Args:
        stages: The width of every 3 x 3 convolution. 2 x 2 max pooling lies between stages.
    """

    def __init__(
        self,
        classes: int = 10,
        channels: int = 3,
        *,
        stages: Sequence[Sequence[int]] = ((32,), (64, 64), (128, 128), (256, 256)),
    ) -> None:
        super().__init__()
        with self.init_scope():
            self.stages = chainer.ChainList()
            for widths in stages:
                self.stages.append(chainer.ChainList(*map(ConvLayer, [channels, *widths], widths)))
                channels = widths[-1]
            self.fc = L.Linear(channels, classes)

    def forward(self, x: Any) -> chainer.Variable:
        return self.fc(self.features(x))

    def features(self, x: Any) -> chainer.Variable:
        """What the last layer sees: (N, last width)."""
        for number, stage in enumerate(self.stages):
            if number:
                x = max_pooling_2d(x, 2)
            for layer in stage:
                x = layer(x)
        return global_average_pooling_2d(x)
