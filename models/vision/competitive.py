"""Competitive learning (Shinozaki, arXiv:2001.01121): filters that need no labels and no backward
pass, under a linear classifier.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np

from zoo.ops.channels import channels_first, channels_last
from zoo.ops.convolution import CorrelatePictures, convolution_2d
from zoo.ops.pooling import max_pooling_2d
from zoo.ops.windows import Window

_FAINTEST = 1e-3  # A response that is more than rounding.
_CONSCIENCE = 5.0
_SMALL = chainer.initializers.Normal(0.01)
_POOL, _STRIDE, _SMALLEST_TO_POOL = 4, 2, 8


class Winners(chainer.FunctionNode):
    """(N, C, H, W): 1 where a channel has the best response plus bias, unless all are faint."""

    faintest = _FAINTEST

    def forward(self, inputs: Any) -> Any:
        responses, bias = channels_last(inputs[0]), inputs[1]
        xp, rows = chainer.backend.get_array_module(bias), responses.reshape(-1, len(bias))
        places, won = xp.arange(len(rows)), xp.zeros_like(rows)
        best = (rows + bias).argmax(axis=1)
        won[places, best] = rows[places, best] > self.faintest
        return (channels_first(won.reshape(responses.shape)),)

    def backward(self, indexes: Any, grads: Any) -> Any:
        return [None] * len(indexes)


class CompetitiveConvolution(chainer.Link):
    """Pictures to a one-hot map of the filter that wins at each place.

    Filters act with unit length and, if ``centred``, with no mean, so that flat places have no
    winner; the others are padded to keep the size. ``b`` only chooses among them: it favours
    those that seldom win.
    """

    def __init__(self, in_channels: int, filters: int, size: int, centred: bool = False) -> None:
        super().__init__()
        self.centred, self.pad = centred, 0 if centred else size // 2
        with self.init_scope():
            shape = filters, in_channels, size, size
            self.W = chainer.Parameter(chainer.initializers.LeCunNormal(), shape)
            self.b = chainer.Parameter(0, filters)

    def filters(self) -> Any:
        W = self.W.array - self.centred * self.W.array.mean(axis=(1, 2, 3), keepdims=True)
        return W / (self.xp.square(W).sum(axis=(1, 2, 3), keepdims=True) + 1e-12) ** 0.5

    def forward(self, x: Any) -> chainer.Variable:
        responses = convolution_2d(x, self.filters(), pad=self.pad)
        return Winners().apply((responses, self.b.array))[0]

    def forward_grad(self, x: Any) -> chainer.Variable:
        """``forward``, which also adds to the gradients a sum over the pictures, for plain SGD.

        A filter is drawn to the direction of the patches that it won. Neither that pull nor the
        bias's grows with the pictures' size.
        """
        with chainer.no_backprop_mode():
            won = self(x)
            window = Window.of(self.W.shape[2:], 1, self.pad)
            sums = CorrelatePictures(window)(x, won).array
        xp, wins = self.xp, won.array.sum(axis=(0, 2, 3))
        sums -= self.centred * sums.mean(axis=(1, 2, 3), keepdims=True)
        lengths = xp.square(sums).sum(axis=(1, 2, 3), keepdims=True) ** 0.5
        pull = (self.W.array - sums / (lengths + 1e-12)) * (lengths > 0)
        excess = wins / xp.maximum(wins.sum(), 1) - 1 / len(wins)
        for param, grad in (self.W, pull), (self.b, _CONSCIENCE * excess):
            own = (len(x) * grad).astype(param.dtype)
            param.grad = own if param.grad is None else param.grad + own
        return won


class CompetitiveNetwork(chainer.Chain):
    """Pictures (N, channels, *size) to logits (N, classes). Only ``fc`` learns from labels.

    A layer of 3 x 3 filters, then one of 5 x 5 beside one of 3 x 3, each with max pooling.
    """

    def __init__(
        self, classes: int = 10, channels: int = 3, *, size: Sequence[int] = (32, 32),
        widths: Sequence[int] = (16, 64),
    ) -> None:  # fmt: skip
        super().__init__()
        sides = np.subtract(size, 2)
        for _ in range(2):
            sides = sides if min(sides) < _SMALLEST_TO_POOL else -((_POOL - sides) // _STRIDE) + 1
        with self.init_scope():
            self.layers = chainer.ChainList(
                CompetitiveConvolution(channels, widths[0], 3, centred=True),
                *(CompetitiveConvolution(widths[0], widths[1], side) for side in (5, 3)),
            )
            self.fc = L.Linear(2 * widths[1] * int(sides.prod()), classes, initialW=_SMALL)

    def forward(self, x: Any) -> chainer.Variable:
        return self.fc(self.features(x))

    def features(self, x: Any, learn: bool = False) -> chainer.Variable:
        """What ``fc`` sees. With ``learn``, each layer runs ``forward_grad``."""
        first, *others = (own.forward_grad if learn else own for own in self.layers)
        h = _pooled(first(x))
        h = F.concat([F.transpose(_pooled(own(h)), (0, 2, 3, 1)) for own in others], axis=3)
        return h.reshape(len(h), -1)


def _pooled(h: chainer.Variable) -> chainer.Variable:
    return h if min(h.shape[2:]) < _SMALLEST_TO_POOL else max_pooling_2d(h, _POOL, _STRIDE)
