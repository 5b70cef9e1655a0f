"""What teaches SEE's localiser, besides the reading of its crops. None of it needs a box."""

from __future__ import annotations

from typing import Any

import chainer
import chainer.functions as F
import numpy as np

from zoo.links import Convolution2D

_LETTERS, _KINDS = 3, 48
_LEAST_HEIGHT, _FURTHEST, _TALLEST = 10, 1.5, 0.5


class Glance(chainer.Chain):
    """Guesses, at every cell of the localiser's features, how the text there begins.

    A cell sees only its surroundings, so the guess is good only where that text really is. Classes
    are folded into a few kinds, which is enough to tell the places apart.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        with self.init_scope():
            self.hidden = Convolution2D(size, size, 1)
            self.out = Convolution2D(size, _LETTERS * _KINDS, 1)

    def forward(self, features: chainer.Variable, beginnings: Any) -> chainer.Variable:
        """The log-likelihood (B, N, cells) of each region's beginning."""
        logits = F.moveaxis(self.out(self.hidden(features, activation="relu")), 1, 3)
        logs = F.log_softmax(logits.reshape(-1, _KINDS))
        return F.matmul(beginnings, logs.reshape(len(features), -1, _LETTERS * _KINDS), transb=True)


def beginnings(labels: np.ndarray) -> np.ndarray:
    """From classes (..., L), padded with 0, to what ``Glance`` takes: one-hot rows."""
    first = np.pad(labels, [(0, 0)] * (labels.ndim - 1) + [(0, _LETTERS)])[..., :_LETTERS]
    kinds = np.where(first > 0, (first - 1) % (_KINDS - 1) + 1, 0)
    return np.eye(_KINDS, dtype=np.float32)[kinds].reshape(*labels.shape[:-1], -1)


def pointing_loss(choices: Any, likelihoods: Any, has_text: Any, ends: Any) -> chainer.Variable:
    """Minus the log-likelihood of each region's text, summed over the cells that could hold it.

    ``has_text`` and ``ends`` (B, N) mark the regions with text, and the first without.
    """
    cells, none = F.split_axis(choices, [choices.shape[2] - 1], 2)
    return -F.sum(F.logsumexp(cells + likelihoods, 2) * has_text + F.squeeze(none, 2) * ends)


def grid_penalties(
    theta: Any, size: tuple[int, int], area_factor: float, aspect_factor: float, tightness: float
) -> chainer.Variable:
    """SEE's, for transforms (..., 2, 3) in a picture of that height and width. One for each.

    A region must not be mirrored, lower than 10 pixels, or (as in arXiv:1911.08400) far outside.
    The factors weigh its share of the area, and its being more than half as high as wide.
    ``tightness`` weighs the logarithm of its width, which draws it in on words of any size.
    """
    xx, xy, x, yx, yy, y = F.separate(theta.reshape(*theta.shape[:-2], 6), -1 % (theta.ndim - 1))
    down, across = size
    width = F.sqrt(F.square(xx * across) + F.square(yx * down) + 1e-6)
    height = F.sqrt(F.square(xy * across) + F.square(yy * down) + 1e-6)
    mirrored = F.relu(-xx * across) + F.relu(-yy * down)
    outside = F.relu(abs(x) + abs(xx) + abs(xy) - _FURTHEST)
    outside += F.relu(abs(y) + abs(yx) + abs(yy) - _FURTHEST)
    tall = F.relu(height / (F.relu(width - 1) + 1) - _TALLEST)
    area = width * height / (down * across)
    low = F.relu(_LEAST_HEIGHT - height)
    weighed = area_factor * area + aspect_factor * tall + tightness * F.log1p(width / _LEAST_HEIGHT)
    return mirrored + low + outside + weighed
