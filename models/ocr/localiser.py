"""SEE's recurrent localiser: one affine transform for each region of text.

The paper regresses a region's place from pooled features, so only the slope of the crop's pixels
can pull it towards the text. Here each step of the LSTM first points at one cell of the feature map
(Vinyals et al., arXiv:1506.03134), or at none, and the transform is centred near that cell.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np

from zoo.links import LSTM, Convolution2D
from zoo.models.ocr.recogniser import Trunk
from zoo.ops.pooling import average_pooling_2d

_CLUES = 6
_PLACE_GAIN, _SCORE_GAIN, _SWEEP_GAIN, _THETA_GAIN = 3.0, 3.0, 10.0, 0.02
_NEARBY = 1.5  # Cells round the chosen one that share in the region's centre.
_FAR = 1e4
_SMALL = chainer.initializers.Normal(0.01)


class Regions(NamedTuple):
    """``theta`` (B, N, 2, 3), and each region's log-probability of each cell, then of none."""

    theta: chainer.Variable
    choices: chainer.Variable


class Localiser(chainer.Chain):
    """``sides`` are a region's first width and height, as shares of the picture's."""

    def __init__(
        self, channels: int, widths: Sequence[int], shrink: int,
        sides: tuple[float, float], rotation_ratio: float,
    ) -> None:  # fmt: skip
        super().__init__()
        self.shrink, self.sides, self.rotation_ratio = shrink, sides, rotation_ratio
        size = self.size = widths[-1]
        with self.init_scope():
            self.trunk = Trunk(channels, widths)
            self.lstm = LSTM(size + 2, [size])
            self.keys = Convolution2D(size, size, 1)
            self.query = L.Linear(size, size + 2, initialW=_SMALL)
            self.clues = Convolution2D(_CLUES, size, 1, nobias=True)
            self.compare = Convolution2D(size, size, 1)
            self.score = Convolution2D(size, 1, 1, nobias=True, initialW=_SMALL)
            self.out = L.Linear(2 * size, 6, initialW=_SMALL)

    def features(self, x: Any) -> chainer.Variable:
        return self.trunk(average_pooling_2d(x, self.shrink))

    def forward(self, features: chainer.Variable, count: int, hints: Any = None) -> Regions:
        """``hints`` (B, count, cells), in training, are log-likelihoods that help choose a cell."""
        xp, dtype, (batch, _, height, width) = self.xp, features.dtype, features.shape
        cells = xp.asarray(_cell_centres(height, width), dtype)
        spacing = xp.asarray(np.array([[2 / width], [2 / height]]), dtype)
        keys, flat = self.keys(features), features.reshape(batch, self.size, -1)
        seen, state = xp.zeros((batch, self.size + 2), dtype), None
        from_last, visited = xp.zeros((2, batch, *cells.shape), dtype)
        thetas, choices = [], []
        for region in range(count):
            memory, state = self.lstm(seen[:, None], state)
            memory = F.squeeze(memory, 1)
            places = xp.concatenate([cells + 0 * from_last, from_last], axis=1) * _PLACE_GAIN
            scores = self._scores(keys, memory, xp.concatenate([places, visited], axis=1), cells)
            choices.append(F.log_softmax(F.concat([scores, xp.zeros((batch, 1), dtype)])))
            chosen = (scores.array if hints is None else scores.array + hints[:, region]).argmax(1)
            distances = abs((cells - cells.T[chosen][:, :, None]) / spacing).max(axis=1)
            shares = F.softmax(scores - (distances > _NEARBY).astype(dtype) * _FAR)
            glimpse = F.sum(flat * shares[:, None], axis=2)
            centre = F.linear(shares, cells)
            thetas.append(self._theta(F.concat([memory, glimpse]), centre))
            seen = F.concat([glimpse, centre])
            from_last, cover = self._relative(cells, centre.array)
            visited = xp.maximum(visited, cover)
        return Regions(self._rotation_dropout(F.stack(thetas, 1)), F.stack(choices, 1))

    def _scores(self, keys: Any, memory: Any, clues: Any, cells: Any) -> chainer.Variable:
        """The sweep is a slope across the picture, which puts the regions in order."""
        query, sweep = F.split_axis(self.query(memory), [self.size], 1)
        clues = clues.reshape(len(clues), _CLUES, *keys.shape[2:])
        h = self.clues(clues, residual=keys + query[:, :, None, None], activation="relu")
        scores = self.score(self.compare(h, activation="relu")).reshape(len(h), -1)
        return scores * _SCORE_GAIN + F.matmul(sweep, cells) * _SWEEP_GAIN

    def _theta(self, features: Any, centre: Any) -> chainer.Variable:
        start = self.xp.asarray(np.diag(self.sides), centre.dtype)
        linear, shift = F.split_axis(self.out(features).reshape(-1, 2, 3) * _THETA_GAIN, [2], 2)
        return F.concat([linear + start, shift + centre[:, :, None]], axis=2)

    def _relative(self, cells: Any, centre: Any) -> tuple[Any, Any]:
        """Each cell's offset from a region, and two measures of how near to it that is."""
        offsets = cells - centre[:, :, None]
        sides = self.xp.asarray(np.array(self.sides)[:, None], cells.dtype)
        near = self.xp.exp(-((offsets / sides) ** 2).sum(axis=1, keepdims=True))
        return offsets, self.xp.concatenate([near, near**4], axis=1) * _PLACE_GAIN

    def _rotation_dropout(self, theta: chainer.Variable) -> chainer.Variable:
        """One draw keeps rotation for the whole batch. Outside training it is scaled instead."""
        is_rotation = self.xp.asarray(np.array([[0, 1, 0], [1, 0, 0]]), theta.dtype)
        kept = self.rotation_ratio
        if chainer.config.train:
            kept = (self.xp.random.rand(1) < kept).astype(theta.dtype)
        return theta * (1 - is_rotation * (1 - kept))


def _cell_centres(height: int, width: int) -> np.ndarray:
    """x and y, from -1 to 1: (2, cells)."""
    across, down = ((2 * np.arange(side) + 1) / side - 1 for side in (width, height))
    return np.reshape(np.meshgrid(across, down), (2, -1))
