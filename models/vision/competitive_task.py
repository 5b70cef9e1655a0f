"""Training ``competitive``: first the filters, which never see a label, and then the classifier."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import chainer
import numpy as np

from zoo.datasets.pictures import as_picture
from zoo.device import to_host
from zoo.models.vision.config import CompetitiveConfig
from zoo.models.vision.task import ImageTask
from zoo.training import Findings, Loss, Moment, Phase, Picture

_HOOKS = "clip_norm", "clip_value", "weight_decay", "lasso", "gradient_noise"
_PLAIN_SGD = {"optimizer": "sgd", **dict.fromkeys(["momentum", "warmup", *_HOOKS], 0.0)}
_MOST_DRAWN, _SHEET_WIDTH = 64, 640


class CompetitiveTask(ImageTask):
    """Both phases run in every step until ``filter_steps``. Then the filters stand still."""

    config: CompetitiveConfig

    def batch(self, step: int, share: Any) -> Any:
        own = super().batch(step, share)
        return own and (*own, step < self.config.filter_steps)

    def phases(self, stage: int) -> Sequence[Phase]:
        classifier = Phase("classifier", self.link.fc, self._classifier_loss)
        if self.config.freeze or not self.config.filter_lr:
            return [classifier]
        settings = _PLAIN_SGD | {"lr": self.config.filter_lr, "schedule": "constant"}
        return [classifier, Phase("filters", self.link.layers, self._compete, settings)]

    def test(self, moment: Moment) -> Findings:
        found, layers = super().test(moment), self.link.layers
        first = to_host(layers[0].filters())
        # A later filter is drawn as the sum of the first layer's, each where it looks for it.
        drawn = [first, *(_in_pixels(to_host(own.filters()), first) for own in layers[1:])]
        names = "First layer", "Second layer, 5 x 5, in pixels", "Second layer, 3 x 3, in pixels"
        sheets = [_sheet(own, name) for own, name in zip(drawn, names, strict=True)]
        return dataclasses.replace(found, galleries={"Filters": sheets, **found.galleries})

    def _classifier_loss(self, batch: Any) -> Loss:
        with chainer.no_backprop_mode():
            features = self.link.features(batch[0])
        return self._last_layer_loss(features.array, batch[1])

    def _compete(self, batch: Any) -> Loss:
        """What it logs is how far the filters lie from the patches that they win."""
        x, _, is_due = batch
        if not is_due:
            return Loss(0.0, 0)
        with chainer.no_backprop_mode():
            self.link.features(x, learn=True)
        squares = ((own.W.grad**2).sum() / len(own.W) for own in self.link.layers)
        return Loss(sum(squares) / len(x), len(x))


def _in_pixels(filters: np.ndarray, first: np.ndarray) -> np.ndarray:
    count, _, side, _ = filters.shape
    pictures = np.zeros((count, first.shape[1], 2 * side + 1, 2 * side + 1))
    for row, column in np.ndindex(side, side):
        own = np.tensordot(filters[:, :, row, column], first, 1)
        pictures[..., 2 * row : 2 * row + 3, 2 * column : 2 * column + 3] += own
    return pictures


def _sheet(filters: np.ndarray, name: str) -> Picture:
    shown = filters[:_MOST_DRAWN].transpose(0, 2, 3, 1)
    shown = 127.5 + 127 * shown / (abs(shown).max(axis=(1, 2, 3), keepdims=True) + 1e-12)
    columns = int(np.ceil(len(shown) ** 0.5))
    margins = [(0, -len(shown) % columns), (0, 1), (0, 1), (0, 0)]
    tiles = np.pad(shown, margins, constant_values=255).astype(np.uint8)
    sheet = np.vstack([np.hstack(row) for row in tiles.reshape(-1, columns, *tiles.shape[1:])])
    factor = max(_SHEET_WIDTH // sheet.shape[1], 1)
    return Picture.of(as_picture(sheet.repeat(factor, 0).repeat(factor, 1)), [name])
