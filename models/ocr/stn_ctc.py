"""A reader of one word or line: a spatial transformer, then convolutions, a BiLSTM and CTC.

STAR-Net's plan (Liu et al., BMVC 2016). The transformer is convolutional, so any width will do.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import chainer
import chainer.functions as F
import numpy as np

from zoo.links import Convolution2D
from zoo.models.ocr.recogniser import Layer, Recogniser
from zoo.ops.pooling import average_pooling_2d, max_pooling_2d
from zoo.ops.sampling import band_grid, grid_sample

KNOT_SPACING = 16
_ROWS_MERGED = 8
# A knot's middle, half height and lean: where they start, and how far they can go.
_UNCHANGED = np.array([[0], [1], [0]])
_REACH = np.array([[1.0], [0.9], [48.0]])
_GAIN = 0.1  # Keeps the first, large steps of the optimizer from throwing the band off the text.


class STNCTC(chainer.Chain):
    """Pictures (B, channels, height, W) to CTC logits (B, W/4, classes). 16 must divide W.

    Args:
        classes: The characters, and class 0 for the blank.
        height: Of the pictures.
        crop_height: Of the straightened band. Without a transformer, it must equal ``height``.
        widths: Channels of the recogniser's four stages.
        hidden_size: Of each direction of the LSTM.
    """

    def __init__(
        self,
        classes: int = 11,
        channels: int = 1,
        *,
        height: int = 48,
        crop_height: int = 32,
        widths: Sequence[int] = (32, 64, 96, 160),
        hidden_size: int = 128,
        layers: int = 1,
        transformer: bool = True,
    ) -> None:
        super().__init__()
        if height % _ROWS_MERGED or not (transformer or height == crop_height):
            raise ValueError("8 must divide height. Without a transformer, it is crop_height.")
        self.shape, self.crop_height = (channels, height), crop_height
        with self.init_scope():
            self.localiser = _BandFinder(channels, height) if transformer else None
            self.recogniser = Recogniser(
                classes, channels, crop_height, widths, hidden_size, layers
            )

    def forward(self, x: Any) -> chainer.Variable:
        return self.recogniser(self.straightened(x, self.knots(x)))

    def knots(self, x: Any) -> chainer.Variable | None:
        """Where the text lies, as ``band_grid`` takes it: (B, 3, W/16 + 1)."""
        if x.ndim != 4 or x.shape[1:3] != self.shape or x.shape[3] % KNOT_SPACING:
            raise ValueError(
                f"Expected pictures (B, {self.shape[0]}, {self.shape[1]}, W), with W a multiple "
                f"of {KNOT_SPACING}, not {x.shape}."
            )
        return None if self.localiser is None else self.localiser(x)

    def straightened(self, x: Any, knots: chainer.Variable | None) -> Any:
        if knots is None:
            return x
        return grid_sample(x, band_grid(knots, self.crop_height, KNOT_SPACING))


class _BandFinder(chainer.Chain):
    def __init__(self, channels: int, height: int) -> None:
        super().__init__()
        with self.init_scope():
            self.layers = chainer.ChainList(
                Layer(channels, 16, 5, 2),
                Layer(16, 32),
                Layer(32, 32),
                Layer(32, 64, (height // _ROWS_MERGED, 4), (1, 2), (0, 2)),
                Layer(64, 64, (1, 3)),
            )
            self.whole = Convolution2D(64, 64, 1, nobias=True)
            self.out = Convolution2D(64, 3, 1, initialW=chainer.initializers.Normal(0.01))

    def forward(self, x: Any) -> chainer.Variable:
        first, second, third, merge, along = self.layers
        h = merge(third(max_pooling_2d(second(first(average_pooling_2d(x, 2))), 2)))
        # The whole line's mean tells a short stretch of small letters how tall the others are.
        h = along(h, h + self.whole(F.mean(h, 3, keepdims=True)))
        moves = F.tanh(F.squeeze(self.out(h), 2) * _GAIN)
        unchanged, reach = (self.xp.asarray(each, h.dtype) for each in (_UNCHANGED, _REACH))
        return moves * reach + unchanged
