"""Training ``stn-ctc``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import chainer.functions as F
import numpy as np

from zoo.datasets.splits import TRAIN
from zoo.models.ocr.batches import Batches
from zoo.models.ocr.stn_ctc import KNOT_SPACING
from zoo.models.ocr.task import ReaderTask
from zoo.ops.ctc import ctc_loss
from zoo.training import Loss, Phase, Setup, Share

_BAND_WEIGHT = 3.0
_LEAN_UNIT = 16  # Pixels of lean that count as much as a miss by half the text's height.
_TALLEST = 1.8


class LineTask(ReaderTask):
    """The transformer learns from the reading and, on drawn pictures, from where the text lies."""

    def __init__(self, config: Any, setup: Setup) -> None:
        super().__init__(config, setup)
        data = self.data
        self._batches = Batches(
            self.config, data.pictures, data.rows(TRAIN), data.texts, setup.share
        )

    def batch(self, step: int, share: Share) -> tuple[np.ndarray, ...] | None:
        x, texts, bands = self._batches(step, share)
        if not texts:
            return None
        knots, weights = np.zeros((2, len(x), 3, x.shape[3] // KNOT_SPACING + 1), np.float32)
        for row, band in enumerate(bands):
            if band is not None:
                knots[row] = _knots(band, knots.shape[2], x.shape[3])
                weights[row, :2], weights[row, 2] = 1 / knots[row, 1], 1 / _LEAN_UNIT
        return x, self.alphabet.encode(texts), knots, weights * (_BAND_WEIGHT / knots.shape[2])

    def phases(self, stage: int) -> Sequence[Phase]:
        return [Phase("model", self.link, self._loss)]

    def _loss(self, batch: tuple[Any, ...]) -> Loss:
        x, labels, true_knots, weights = batch
        knots = self.link.knots(x)
        reading = F.sum(ctc_loss(self.link.recogniser(self.link.straightened(x, knots)), labels))
        if knots is None or not self.data.texts:
            return Loss(reading, len(x))
        return Loss(reading + F.sum(abs(knots - true_knots) * weights), len(x), {"ctc": reading})


def _knots(band: np.ndarray, count: int, width: int) -> list[np.ndarray]:
    middle, half = band.mean(axis=0), (band[1] - band[0]) / 2
    rows = 2 * middle[:, 1] - 1, np.clip(2 * half[:, 1], 0.15, _TALLEST), width * half[:, 0]
    return [np.interp(np.linspace(0, 1, count), middle[:, 0], row) for row in rows]
