"""Residual networks (He et al., arXiv:1512.03385)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import chainer
import chainer.links as L

from zoo.links.conv_layer import ConvLayer
from zoo.ops.pooling import global_average_pooling_2d, max_pooling_2d

_KERNELS = {2: (3, 3), 3: (1, 3, 1)}


class ResNet(chainer.Chain):
    """Pictures (N, channels, H, W) of any size to logits (N, classes).

    Args:
        stages: The width of every convolution: stages of blocks of layers. A block of two is a
            basic one, and a block of three a bottleneck. Each later stage halves the size.
        stem: ``plain`` is a 3 x 3 layer. ``pooled`` adds 2 x 2 max pooling. ``imagenet`` is a
            7 x 7 layer and 3 x 3 max pooling, each of stride 2.
        downsample: A stage halves the size by a ``stride``, as in the paper, or by max pooling
            ahead of it. Then all its 3 x 3 layers run by Winograd's method.
        shortcuts: For each block, whether its shortcut is a layer even where it need not be.
    """

    def __init__(
        self,
        classes: int = 10,
        channels: int = 3,
        *,
        stages: Sequence[Sequence[Sequence[int]]] = (((64, 64),), ((128, 128),), ((256, 256),)),
        stem: Literal["plain", "pooled", "imagenet"] = "pooled",
        stem_width: int = 32,
        downsample: Literal["stride", "pool"] = "pool",
        shortcuts: Sequence[bool] = (),
    ) -> None:
        super().__init__()
        if stem not in ("plain", "pooled", "imagenet"):
            raise ValueError(f"The stem is plain, pooled or imagenet, not {stem!r}.")
        if downsample not in ("stride", "pool"):
            raise ValueError(f"downsample is stride or pool, not {downsample!r}.")
        self.stem_kind = stem
        with self.init_scope():
            self.stem = ConvLayer(channels, stem_width, *((7, 2) if stem == "imagenet" else (3, 1)))
            self.blocks = chainer.ChainList()
            width = stem_width
            for number, stage in enumerate(stages):
                for place, widths in enumerate(stage):
                    how = downsample if number and not place else None
                    projects = bool(shortcuts) and shortcuts[len(self.blocks)]
                    self.blocks.append(Block(width, widths, how, projects))
                    width = widths[-1]
            self.fc = L.Linear(width, classes)

    def forward(self, x: Any) -> chainer.Variable:
        return self.fc(self.features(x))

    def features(self, x: Any) -> chainer.Variable:
        """What the last layer sees: (N, last width)."""
        h = self.stem(x)
        if self.stem_kind == "pooled":
            h = max_pooling_2d(h, 2)
        elif self.stem_kind == "imagenet":
            h = max_pooling_2d(h, 3, 2, 1, cover_all=False)
        for block in self.blocks:
            h = block(h)
        return global_average_pooling_2d(h)


class Block(chainer.Chain):
    """Its shortcut is a 1 x 1 layer where the size or the width changes, and otherwise None."""

    def __init__(
        self, in_channels: int, widths: Sequence[int], downsample: str | None, projects: bool
    ) -> None:
        super().__init__()
        if len(widths) not in _KERNELS:
            raise ValueError(f"A block has two or three widths, not {list(widths)}.")
        self.pools, stride = downsample == "pool", 2 if downsample == "stride" else 1
        kernels = _KERNELS[len(widths)]
        strides = [stride if at == kernels.index(3) else 1 for at in range(len(widths))]
        is_same = stride == 1 and in_channels == widths[-1] and not projects
        with self.init_scope():
            layers = map(ConvLayer, [in_channels, *widths], widths, kernels, strides)
            self.layers = chainer.ChainList(*layers)
            self.shortcut = None if is_same else ConvLayer(in_channels, widths[-1], 1, stride)

    def forward(self, x: Any) -> chainer.Variable:
        *inner, last = self.layers
        h = x = max_pooling_2d(x, 2) if self.pools else x
        for layer in inner:
            h = layer(h)
        return last(h, x if self.shortcut is None else self.shortcut(x, relu=False))
