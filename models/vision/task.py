"""Training a classifier of pictures."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import chainer
import chainer.functions as F
import numpy as np

from zoo import classification
from zoo.checkpoint import Checkpoint
from zoo.console import notice
from zoo.datasets import augment
from zoo.datasets.ahead import Ahead
from zoo.datasets.columns import quoted
from zoo.datasets.images import Images
from zoo.datasets.labelled_images import LabelledImages, split_images
from zoo.datasets.splits import TEST, TRAIN, VALID
from zoo.device import usable_cores
from zoo.models.vision import data, report
from zoo.models.vision.config import CompetitiveConfig, ImageClassifierConfig
from zoo.models.vision.inputs import image_batch
from zoo.models.vision.network import build_network, frame_of, layout_of, run_network
from zoo.scores import Scores
from zoo.training import EpochOrder, Findings, Loss, Moment, Phase, Setup, Share, Task
from zoo.training.order import enough_epochs
from zoo.training.parts import list_sources, trained_on, warn_if_seen

_FINE_TUNING_SHARE = 1 / 3
_MOST_FOR_VALIDATION = 2500
_PIXELS_A_SHIFT = 16
_EPOCHS_TO_SHIFT_ALL = 10  # Until pictures recur, shifting them only slows learning.
_LEAST_AREA = 0.4
_MOST_AHEAD = 4
_LAYOUT_SETTINGS = ("color", "widths", "depths", "bottleneck", "stem", "downsample")


class ImageTask(Task):
    fused = True
    monitor = "brier"  # Smoother than accuracy, and not misled by overconfidence as the loss is.

    def __init__(self, config: ImageClassifierConfig, setup: Setup) -> None:
        super().__init__(config, setup)
        items, self._places = list_sources(config, data.list_source)
        self.config = config = data.settled(config, items)
        threads = config.threads or usable_cores()
        self._images = Images(items, frame_of(config), threads=threads, strict=config.strict)
        is_usual = config.split_sizes == ImageClassifierConfig.split_sizes
        self.parts = split_images(
            self._images, config.split_sizes, config.seed, _MOST_FOR_VALIDATION * is_usual
        )
        train = self.parts.part(TRAIN)
        self._trained_on, self._layout = trained_on(train.digests, setup), layout_of(config)
        if (earlier := setup.earlier) and _has_layout(earlier, config):
            self._layout = earlier.learned["layout"]
        self.link = build_network(config, self._layout, len(self.parts.classes))
        self.steps_per_epoch = EpochOrder(len(train), config.batch_size, 0).steps_per_epoch
        epochs = enough_epochs(self.steps_per_epoch, 10, fewest_steps=400, most=60)
        self.default_epochs = round(epochs * (_FINE_TUNING_SHARE if config.init else 1))
        self._batches = _Batches(train, len(self.parts.classes), config, setup.share)
        self._ahead = Ahead(self._batches.make, 1 if self._images.fit_in_memory else _MOST_AHEAD)

    def batch(self, step: int, share: Share) -> tuple[np.ndarray, np.ndarray] | None:
        x, targets = self._ahead(step)
        size = len(self._batches.order.indices(step, Share()))
        rows = share.within(self._batches.share, size)
        return (x[rows], targets[rows]) if rows.stop > rows.start else None

    def phases(self, stage: int) -> Sequence[Phase]:
        return [Phase("model", self.link.fc if self.config.freeze else self.link, self._loss)]

    def validate(self, moment: Moment) -> Scores:
        if not len(valid := self.parts.part(VALID)):
            return {}
        logits = run_network(self.link, valid)
        scores = classification.score_classes(logits, valid.labels, self.parts.classes)
        errors = classification.probabilities(logits)
        errors[np.arange(len(valid)), valid.labels] -= 1
        brier = float(np.square(errors).sum(axis=1).mean())
        return {key: scores[key] for key in ("loss", "accuracy", "count")} | {"brier": brier}

    def test(self, moment: Moment) -> Findings:
        shown = int(self.parts.parts.max())
        logits = run_network(self.link, self.parts.part(shown))
        return report.findings(self.parts, shown, logits, moment.folder)

    def learned(self) -> dict[str, Any]:
        test = self.parts.part(TEST)
        first = self._places[self.config.test_setting].start
        return {
            "classes": self.parts.classes,
            "layout": self._layout,
            "trained_on": self._trained_on,
            "test_places": self._images.places[test.rows] - first,
            "test_sha256": self._images.content_hash(test.rows),
        }

    def facts(self) -> dict[str, str]:
        return report.facts(self.parts, self.config)

    def split_rows(self) -> Iterable[Mapping[str, Any]]:
        return self.parts.assignments()

    def data_hashes(self) -> dict[str, str]:
        return self._images.content_hashes(self._places)

    def fine_tune(self, start: Checkpoint) -> None:
        warn_if_seen(
            start, self.parts.part(VALID).digests, self.parts.part(TEST).digests, "picture"
        )
        classes, old_classes = self.parts.classes, start.learned["classes"]
        weights = dict(start.weights)
        if weights["fc/W"].shape[1] == self.link.fc.W.shape[1]:
            for path, param in ("fc/W", self.link.fc.W), ("fc/b", self.link.fc.b):
                fresh = np.zeros_like(param.array)  # So that their first steps upset nothing.
                weights[path] = classification.inherit_rows(
                    fresh, classes, weights[path], old_classes
                )
        super().fine_tune(dataclasses.replace(start, weights=weights))
        if new := [name for name in classes if name not in set(old_classes)]:
            notice(f"New classes, whose outputs start afresh: {quoted(new)}")

    def _loss(self, batch: tuple[Any, Any]) -> Loss:
        x, targets = batch
        learns = not self.config.freeze
        with chainer.using_config("train", learns), chainer.using_config("enable_backprop", learns):
            features = self.link.features(x)
        return self._last_layer_loss(features, targets)

    def _last_layer_loss(self, features: Any, targets: Any) -> Loss:
        return Loss(-F.sum(F.log_softmax(self.link.fc(features)) * targets), len(targets))


@dataclasses.dataclass(frozen=True, eq=False)
class _Batches:
    """A rank's inputs and target shares, as a function of the seed and the step."""

    train: LabelledImages
    classes: int
    config: ImageClassifierConfig
    share: Share

    @property
    def order(self) -> EpochOrder:
        return EpochOrder(len(self.train), self.config.batch_size, self.config.seed)

    def make(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        config, order = self.config, self.order
        epoch, rows = step // order.steps_per_epoch, order.indices(step, self.share)
        pixels = self.train.images.take(self.train.rows[rows])
        noise = augment.step_noise(config.seed, step, self.share.number)
        if config.augment == "shift":
            most = max(round(min(config.image_size) / _PIXELS_A_SHIFT), 1)
            is_moved = noise.random((len(rows), 1, 1, 1)) < epoch / _EPOCHS_TO_SHIFT_ALL
            pixels = np.where(is_moved, augment.shifted(pixels, most, noise), pixels)
        elif config.augment == "zoom":
            pixels = augment.zoomed(pixels, _LEAST_AREA, noise)
        if config.flip:  # In turn, which beats tossing a coin (Jordan, arXiv:2404.00498).
            pixels = augment.mirrored(pixels, (rows + epoch) % 2 == 1)
        spread = config.label_smoothing / self.classes
        targets = np.full((len(rows), self.classes), spread, np.float32)
        targets[np.arange(len(rows)), self.train.labels[rows]] += 1 - config.label_smoothing
        return image_batch(pixels), targets


def _has_layout(saved: Checkpoint, config: ImageClassifierConfig) -> bool:
    """Whether these settings leave its shape alone, which pruning may have changed."""
    if isinstance(config, CompetitiveConfig):  # Its last layer follows the pictures' size.
        return False
    plain = {name: getattr(config, name, None) for name in _LAYOUT_SETTINGS}
    return all(np.array_equal(value, saved.config.get(name)) for name, value in plain.items())  # type: ignore[arg-type]
