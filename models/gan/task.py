"""Training ``dcgan``, ``sngan`` and ``sagan``: the discriminator steps, then the generator."""

from __future__ import annotations

import dataclasses
import functools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import chainer
import chainer.functions as F
import numpy as np

from zoo import classification
from zoo.checkpoint import Checkpoint
from zoo.console import notice, warn
from zoo.datasets import augment
from zoo.datasets.ahead import Ahead
from zoo.datasets.columns import quoted
from zoo.datasets.images import Images, survey
from zoo.datasets.labelled_images import LabelledImages
from zoo.datasets.splits import PARTS, TEST, TRAIN, VALID
from zoo.device import to_device, usable_cores
from zoo.errors import InputError, ZooError
from zoo.models.gan import data, losses, metrics, network, report
from zoo.models.gan.augment import Changes, chance_after, changed, draw_changes
from zoo.models.gan.config import DCGANConfig
from zoo.models.gan.features import MOST_SCORED, NONE, Features, generated_count, thumbnails
from zoo.models.gan.inputs import noise_of, signed
from zoo.models.gan.sheets import contact_sheet, enlarged
from zoo.scores import Scores
from zoo.training import Findings, Loss, Moment, Phase, Setup, Share, Task
from zoo.training.order import shuffled_stream
from zoo.training.parts import list_sources, trained_on, warn_if_seen
from zoo.training.previews import previews, save_preview

_STEPS, _STEPS_ON_THE_SAMPLE, _BETWEEN_EVALUATIONS = 20_000, 600, 1000
_GATHERED_BATCHES, _GATHERED_AT_ONCE = 8, 64
_MOST_VALIDATED, _CHECKED = 1000, 256
_COLLAPSED, _STEPS_BEFORE_WARNINGS = 0.3, 500
_EMBED = "task/judge/embed/W"
_COLUMNS, _NEAREST = 10, 12


class _Batch(NamedTuple):
    """``changes`` are for real pictures, made ones, and those again in the generator's step."""

    real: Any
    labels: Any
    noise: Any
    blend: Any
    changes: tuple[Changes | None, ...]


class GANTask(Task):
    fused = True
    monitor = "kid"

    def __init__(self, config: Any, setup: Setup) -> None:
        super().__init__(config, setup)
        items, self._places = list_sources(config, data.list_source)
        config = data.settled(config, items)
        steps = _STEPS if config.data else _STEPS_ON_THE_SAMPLE
        between = config.eval_every or min(_BETWEEN_EVALUATIONS, steps // 4)
        self.config = config = dataclasses.replace(config, eval_every=between)
        self._features = self._find_features(setup.resumed)
        threads = config.threads or usable_cores()
        self._images = Images(
            data.with_labels(items, config),
            network.frame_of(config),
            threads=threads,
            strict=config.strict,
        )
        self.parts = data.split(self._images, config)
        self.classes = self.parts.classes if getattr(config, "conditional", False) else []
        self._train = train = self.parts.part(TRAIN)
        if len(train) < 2:
            raise InputError("There is only one picture to train on. For that, use singan.")
        self._trained_on = trained_on(train.digests, setup)
        self.link = network.build_generator(config, len(self.classes))
        with self.training_only.init_scope():
            self.training_only.judge = network.build_discriminator(config, len(self.classes))
        self.steps_per_epoch = math.ceil(len(train) / config.batch_size)
        self.default_epochs = max(steps // self.steps_per_epoch, 1)
        self._ahead = Ahead(functools.partial(_make_batch, train, config, setup.share))
        self._share = setup.share
        self._made: chainer.Variable | None = None
        self._has_warned = False

    def batch(self, step: int, share: Share) -> _Batch:
        *arrays, changes = self._ahead(step)
        rows = share.within(self._share, self.config.batch_size)
        parts = tuple(own and Changes(own.colours[rows], own.grid[rows]) for own in changes)
        return _Batch(*(own[rows] for own in arrays), parts)  # type: ignore[call-arg]

    def phases(self, stage: int) -> Sequence[Phase]:
        rate = {"lr": self.config.d_lr or self.config.lr}
        return [
            Phase("discriminator", self.training_only.judge, self._discriminator_loss, rate),
            Phase("generator", self.link, self._generator_loss, every=self.config.d_steps),
        ]

    def finish_weights(self) -> None:
        rng, config = np.random.default_rng(self.config.seed), self.config
        shape = _GATHERED_BATCHES, _GATHERED_AT_ONCE
        noise = noise_of(rng, (*shape, config.noise_size), isinstance(config, DCGANConfig))
        labels = rng.choice(self._train.labels, shape).astype(np.int32)
        self.link.gather_statistics(zip(*to_device((noise, labels), self.device), strict=True))

    def validate(self, moment: Moment) -> Scores:
        columns = len(self.classes) if 5 <= len(self.classes) <= 12 else _COLUMNS
        shown = network.by_seed(self.link, self.config.image_size, 6 * columns)
        save_preview(moment, enlarged(contact_sheet(shown, columns), 640))
        real = self._validated
        made = self._samples(max(len(real), _CHECKED))
        diversity = self._diversity(made, moment.step)
        if self._features is None:
            return {}
        return metrics.compare(self._validated_features, self._features(made)) | {
            "diversity": diversity
        }

    def test(self, moment: Moment) -> Findings:
        test, scores = self.parts.part(TEST), {}
        if self._features and not len(test):
            notice("There is no test part to score. Use zoo evaluate --data for that.")
        elif self._features:
            real = self._images.take(data.evenly(test.rows, MOST_SCORED))
            count = self.config.count or generated_count(len(real))
            scores = self._features.scores(real, self._samples(count))
        shown = network.by_seed(self.link, self.config.image_size, _NEAREST)
        names = np.resize(self.classes or [""], _NEAREST).tolist()
        return Findings(
            scores=scores,
            galleries={
                "The same noise as training went on": previews(moment.folder),
                "Samples, each with its nearest training picture on the right": report.nearest(
                    shown, names, self._train, self.config.flip
                ),
            },
        )

    def learned(self) -> dict[str, Any]:
        test = self.parts.part(TEST)
        first = self._places[self.config.test_setting].start
        return {
            "classes": self.classes,
            "label_cycle": self._label_cycle(),
            "trained_on": self._trained_on,
            "test_places": self._images.places[test.rows] - first,
            "test_sha256": self._images.content_hash(test.rows, labels=False),
        }

    def split_rows(self) -> Iterable[Mapping[str, Any]]:
        return self.parts.assignments()

    def data_hashes(self) -> dict[str, str]:
        return self._images.content_hashes(self._places)

    def fine_tune(self, start: Checkpoint) -> None:
        warn_if_seen(
            start, self.parts.part(VALID).digests, self.parts.part(TEST).digests, "picture"
        )
        old, own = start.learned["classes"], dict(self.link.namedparams())
        weights = {
            path: classification.inherit_rows(own[f"/{path}"].array, self.classes, array, old)
            if path.endswith("by_class")
            and own.get(f"/{path}", np.empty((0, 0))).shape[1:] == array.shape[1:]
            else array
            for path, array in start.weights.items()
        }
        judging, embed = (
            dict(start.training_arrays),
            getattr(self.training_only.judge, "embed", None),
        )
        if embed and judging.get(_EMBED, np.empty((0, 0))).shape[1] == embed.W.shape[1]:
            judging[_EMBED] = classification.inherit_rows(
                embed.W.array, self.classes, judging[_EMBED], old
            )
            judging[f"{_EMBED}_u"] = embed.W_u
        super().fine_tune(dataclasses.replace(start, weights=weights, training_arrays=judging))
        if self.config.color == "grey" and any(
            shape[2] > 1 for shape in survey(self._images.items)
        ):
            warn("The pictures are made grey. For colour, add --color rgb.")

    def _discriminator_loss(self, batch: _Batch) -> Loss:
        config, network_ = self.config, self.training_only.judge
        judge = functools.partial(network_, labels=batch.labels)
        # The generator's step can go back through these same pictures, which spares it a pass.
        is_reused = config.accumulate == config.d_steps == 1
        with chainer.using_config("enable_backprop", is_reused):
            made = self.link(batch.noise, batch.labels)
        self._made = made if is_reused else None
        with chainer.no_backprop_mode():
            real, fake = map(
                chainer.as_array, map(changed, (batch.real, made.array), batch.changes)
            )
        if network_.uses_batch_statistics:
            scores = judge(real), judge(fake)
        else:
            both = self.device.xp.concatenate([own.transpose(0, 2, 3, 1) for own in (real, fake)])
            labels = self.device.xp.concatenate([batch.labels] * 2)
            scores = F.split_axis(network_(both.transpose(0, 3, 1, 2), labels), 2, 0)
        total = losses.discriminator_loss(config.loss, *scores)
        if config.loss == "wgan-gp":
            blend = real + batch.blend * (fake - real)
            total += config.gp_weight * losses.gradient_penalty(judge, blend, (1, 2, 3))
        if config.r1:
            total += config.r1 * losses.r1_penalty(judge, real)
        return Loss(total, len(real))

    def _generator_loss(self, batch: _Batch) -> Loss:
        made = self.link(batch.noise, batch.labels) if self._made is None else self._made
        self._made = None
        scores = self.training_only.judge(changed(made, batch.changes[2]), batch.labels)
        loss = losses.generator_loss(self.config.loss, scores)
        return Loss(losses.backward_into_generator(loss, made), len(made))

    def _find_features(self, resumed: Checkpoint | None) -> Features | None:
        """It stays the same all through a run, or the best weights could not be told."""
        config = self.config
        source = config.scored_by
        if source and os.path.exists(source):
            source = os.path.abspath(source)
        if (
            resumed
            and source != resumed.config["scored_by"]
            and resumed.config["scored_by"] != NONE
        ):
            raise InputError(
                "--resume cannot change --scored-by. Give that to zoo evaluate instead."
            )
        source = resumed.config["scored_by"] if resumed else source
        try:
            found = (
                None
                if source == NONE
                else Features(source, config.image_size, self.device, config.threads)
            )
        except ZooError as error:
            if resumed or isinstance(error, InputError):
                raise
            warn(
                f"{error}\nTraining goes on, and keeps its last weights. It cannot score frechet, "
                "kid, precision or recall: run zoo evaluate for those later."
            )
            source, found = NONE, None
        self.config = dataclasses.replace(config, scored_by=source)
        return found

    @functools.cached_property
    def _validated(self) -> LabelledImages:
        valid = self.parts.part(VALID)
        part = valid if len(valid) > 1 else self._train
        chosen = data.evenly(np.arange(len(part)), _MOST_VALIDATED)
        return LabelledImages(self._images, part.rows[chosen], part.labels[chosen])

    @functools.cached_property
    def _validated_features(self) -> np.ndarray:
        return self._features(self._images.take(self._validated.rows))  # type: ignore[misc]

    def _samples(self, count: int) -> np.ndarray:
        return network.by_seed(self.link, self.config.image_size, count, self._label_cycle())

    def _label_cycle(self) -> np.ndarray:
        """Classes as often as training has them, so that scores compare like with like."""
        labels = data.evenly(np.sort(self._train.labels), MOST_SCORED)
        return np.random.default_rng(0).permutation(labels).astype(np.int32)

    def _diversity(self, made: np.ndarray, step: int) -> float | None:
        """How far a sample is from its nearest fellow, over the same for real pictures."""
        real = self._images.take(data.evenly(self._train.rows, _CHECKED))
        own, usual = (
            float(np.sqrt(metrics.neighbour_distances(thumbnails(each), 1)).mean())
            for each in (made[: len(real)], real)
        )
        if own < _COLLAPSED * usual and step >= _STEPS_BEFORE_WARNINGS and not self._has_warned:
            self._has_warned = True
            warn(
                f"The generator may have collapsed: its pictures differ from one another only "
                f"{own / usual:.0%} as much as real ones do. See the run's previews folder. Try a "
                "lower --lr, --augment all or --r1 1."
            )
        return own / usual if usual else None

    def facts(self) -> dict[str, str]:
        config, counts = self.config, np.bincount(self.parts.parts, minlength=len(PARTS))
        facts = {
            "Pictures": ", ".join(f"{n:,} {name}" for n, name in zip(counts, PARTS, strict=True)),
            "Classes": f"{len(self.classes):,}: {quoted(self.classes, 10)}"
            if self.classes
            else "none",
            "Input": f"{config.image_size} pixels square, {config.color}, --fit {config.fit}",
            "Augmentation": "colour, shifts and cut-outs" if config.augment == "all" else "none",
        }
        name = self._features and f"{self._features.name}; not comparable with Inception's FID"
        if len(self.parts.part(VALID)) < 2:
            facts["Validation"] = "against the training pictures, for want of others"
        return facts | {"Scored by": name or "nothing"}


def _make_batch(train: LabelledImages, config: Any, share: Share, step: int) -> _Batch:
    size, rng = config.batch_size, augment.step_noise(config.seed, step, share.number)
    places = range(step * size, (step + 1) * size)[share.of(size)]
    rows, count = shuffled_stream(len(train), config.seed, places), len(places)
    pixels = train.images.take(train.rows[rows])
    if config.flip:
        pixels = augment.mirrored(pixels, rng.random(count) < 0.5)
    chance = 1 if config.init else chance_after(step * size / len(train), step)
    return _Batch(
        signed(pixels),
        train.labels[rows].astype(np.int32),
        noise_of(rng, (count, config.noise_size), isinstance(config, DCGANConfig)),
        rng.random((count, 1, 1, 1), np.float32),
        tuple(
            draw_changes(count, config.image_size, rng, chance) if config.augment == "all" else None
            for _ in range(3)
        ),
    )
