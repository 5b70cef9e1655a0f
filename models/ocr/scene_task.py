"""Training ``see``. Each level of its curriculum is a stage, which adds to the earlier pictures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import chainer
import chainer.functions as F
import numpy as np

from zoo.console import notice, warn
from zoo.datasets.splits import TRAIN, VALID
from zoo.device import to_device
from zoo.models.ocr import region_checks, see_losses
from zoo.models.ocr.batches import Batches
from zoo.models.ocr.data import misfit
from zoo.models.ocr.inputs import text_picture_batch
from zoo.models.ocr.task import ReaderTask
from zoo.ops.ctc import ctc_loss
from zoo.ranks import spread
from zoo.scores import Scores
from zoo.training import Loss, Moment, Phase, Setup, Share

_MOST_LEVELS, _LEAST_NEW_SHARE = 4, 0.05
_LOSSES_COMPARED, _MASTERED = 5, 0.9
_MOST_BETWEEN_EVALUATIONS, _MOST_VALIDATED, _CHECKED = 250, 500, 64
_STEPS_BEFORE_WARNINGS = 300


class _Scenes(NamedTuple):
    """``labels`` are those of the regions with text. The last three have a row for each view."""

    x: Any
    labels: Any
    places: Any
    beginnings: Any
    has_text: Any
    ends: Any


class SceneTask(ReaderTask):
    by_region = True
    sample_steps = 1000

    def __init__(self, config: Any, setup: Setup) -> None:
        super().__init__(config, setup)
        with self.training_only.init_scope():
            self.training_only.glance = see_losses.Glance(self.link.localiser.size)
        self._counts, self._levels = self._curriculum()
        self.stages = len(self._counts)
        self.state = {"level": 0, "losses": [], "accuracy": 0.0}
        self._batches: dict[int, Batches] = {}
        self._share = setup.share
        self._warned: set[str] = set()

    def batch(self, step: int, share: Share) -> _Scenes | None:
        if (level := self.state["level"]) not in self._batches:
            data, regions = self.data, self._counts[level]
            own = Batches(
                self.config, data.pictures, self._rows(TRAIN), data.texts, self._share, regions
            )
            self._batches = {level: own}
        x, texts, _ = self._batches[level](step, share)
        return self._scenes(x, texts) if texts else None

    def phases(self, stage: int) -> Sequence[Phase]:
        both = chainer.Chain()
        with both.init_scope():
            both.model, both.glance = self.link, self.training_only.glance
        return [Phase("model", both, self._loss)]

    def begin_stage(self, stage: int) -> None:
        self.state |= {"level": stage, "losses": []}
        notice(f"Curriculum: on to level {stage + 1} of {self.stages}")

    def eval_every(self) -> int:
        return min(super().eval_every(), _MOST_BETWEEN_EVALUATIONS)

    def validated_rows(self) -> np.ndarray:
        rows = self._rows(VALID) if len(self._rows(VALID)) else self.data.rows(VALID)
        return rows[:: len(rows) // _MOST_VALIDATED + 1]

    def validate(self, moment: Moment) -> Scores:
        scores = super().validate(moment)
        if moment.step >= _STEPS_BEFORE_WARNINGS:
            self._check_regions()
        return scores and scores | {"loss": self._validation_loss()}

    def review(self, scores: Scores) -> bool:
        """A level ends when it is mastered or, by the paper's rule, when its loss has settled."""
        if scores.get("loss") is None:
            return False
        losses: list[Any] = [*self.state["losses"], scores["loss"]][-_LOSSES_COMPARED:]
        self.state |= {"losses": losses, "accuracy": scores["word_accuracy"] or 0.0}
        change = np.abs(np.subtract(losses, losses[-1])).mean()
        has_settled = len(losses) == _LOSSES_COMPARED and change <= self.config.curriculum_delta
        is_done = has_settled or self.state["accuracy"] >= _MASTERED
        return bool(is_done) and self.state["level"] + 1 < self.stages

    def _curriculum(self) -> tuple[list[int], np.ndarray]:
        """For each level, the most words in a drawn scene; and for each picture, its level."""
        items, train, most = self.data.pictures.items, self.data.rows(TRAIN), self.config.regions
        if not self.config.curriculum:
            return [most], np.zeros(len(items), int)
        given = np.array([item.level for item in items], int)
        if len(levels := np.unique(given[train])) > 1:
            return [most] * len(levels), levels[:-1].searchsorted(given)
        words = np.array([len(self.data.label(row).split()) for row in range(len(items))], int)
        own = words[train] if len(train) else np.arange(1, most + 1)
        easier = [n for n in range(1, own.max()) if np.mean(own == n) >= _LEAST_NEW_SHARE]
        easier = easier[:: len(easier) // _MOST_LEVELS + 1]
        return [*easier, most], np.searchsorted(easier, words)

    def _rows(self, part: int) -> np.ndarray:
        rows = self.data.rows(part)
        return rows[self._levels[rows] <= self.state["level"]]

    def _scenes(self, x: np.ndarray, texts: Sequence[str]) -> _Scenes:
        regions, views = self.config.regions, self.config.views
        words = [text.split() for text in texts]
        padded = [word for own in words for word in [*own, *[""] * regions][:regions]]
        labels = self.alphabet.encode(padded).reshape(len(x), regions, -1)
        counts = np.array([[len(own)] for own in words])
        has_text, ends = np.arange(regions) < counts, np.arange(regions) == counts
        places = np.arange(len(x) * views * regions, dtype=np.int32).reshape(len(x), views, regions)
        by_view = see_losses.beginnings(labels), has_text, ends
        return _Scenes(
            x,
            labels[has_text],
            places.swapaxes(1, 2)[has_text].ravel(),
            *(own.repeat(views, axis=0).astype(np.float32) for own in by_view),
        )

    def _loss(self, batch: _Scenes) -> Loss:
        link, config = self.link, self.config
        views = link.split_views(batch.x)
        features = link.localiser.features(views)
        likelihoods = self.training_only.glance(features, batch.beginnings)
        theta, choices = link.localiser(features, config.regions, likelihoods.array)
        area_factor = config.area_factor + config.area_scale_factor * self.state["accuracy"]
        penalties = see_losses.grid_penalties(
            theta, views.shape[2:], area_factor, config.aspect_factor, config.tightness
        )
        finding = see_losses.pointing_loss(choices, likelihoods, batch.has_text, batch.ends)
        total = (finding + F.sum(penalties * batch.has_text)) / config.views
        reading = 0 * total
        if len(batch.labels):
            reading = F.sum(ctc_loss(link.read(views, theta, batch.places), batch.labels))
        return Loss(total + reading, len(batch.x), {"ctc": reading})

    def _validation_loss(self) -> float | None:
        """Of the pictures whose labels the network could give."""
        pictures, label, size = self.data.pictures, self.data.label, self.config.batch_size
        rows = [
            row
            for row in self.validated_rows()
            if not misfit(label(row), 0, self.config)
            and not self.alphabet.lacks(label(row)) - {" "}
        ]

        def loss(start: int) -> float:
            own = rows[start : start + size]
            x = text_picture_batch([pictures.pixels(row) for row in own])
            batch = to_device(self._scenes(x, list(map(label, own))), self.device)
            return float(self._loss(batch).total.array)

        return sum(spread(loss, range(0, len(rows), size))) / len(rows) if rows else None

    def _check_regions(self) -> None:
        rows = self.validated_rows() if len(self.validated_rows()) else self._rows(TRAIN)
        rows = np.array([row for row in rows if self.data.label(row)][:_CHECKED], int)
        canvas, readings = self.data.pictures.canvas, self.read_rows(rows, keep_empty=True)[1]
        for fault in region_checks.faults(readings, (canvas.height, canvas.width or 0)):
            if fault not in self._warned:
                self._warned.add(fault)
                warn(f"{region_checks.ADVICE[fault]} See the run's previews folder.")
