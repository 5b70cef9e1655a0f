"""Training ``singan``. Each level is a stage, and the levels below it stay as they are."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import chainer
import chainer.functions as F
import numpy as np

from zoo.checkpoint import Checkpoint
from zoo.console import notice
from zoo.datasets import images
from zoo.datasets.pictures import as_picture
from zoo.device import to_device, to_host
from zoo.errors import InputError
from zoo.files import fingerprint
from zoo.models.gan import losses, pyramid
from zoo.models.gan.inputs import as_bytes, signed
from zoo.models.gan.sheets import contact_sheet, enlarged
from zoo.models.gan.singan import PatchDiscriminator, pyramid_noise, resized
from zoo.scores import Scores
from zoo.training import Findings, Loss, Moment, Phase, Picture, Setup, Share, Task
from zoo.training.previews import previews, save_preview

SAMPLE = Path(images.__file__).with_name("samples") / "pebbles.png"
_STEPS_IN_AN_EPOCH, _EPOCHS, _EPOCHS_ON_THE_SAMPLE = 100, 20, 5
_SCORED = 50


class SinGANTask(Task):
    fused = True
    smallest_slice = 1

    def __init__(self, config: Any, setup: Setup) -> None:
        super().__init__(config, setup)
        self.config = config = dataclasses.replace(config, eval_every=config.eval_every or 500)
        picture = pyramid.read_one(config.data or SAMPLE, None, config.bit_depth)
        self.sizes = pyramid.level_sizes(picture, config)
        self._pixels = [pyramid.at_size(picture, size) for size in self.sizes]
        self._channels = channels = self._pixels[0].shape[2]
        self._real = [self.device.send(signed(own[None])) for own in self._pixels]
        self.link = pyramid.build_pyramid(config, self.sizes, channels)
        self.stages = len(self.sizes)
        with self.training_only.init_scope():
            widths = pyramid.level_widths(config, self.stages)
            self.training_only.judges = chainer.ChainList(
                *(PatchDiscriminator(channels, w) for w in widths)
            )
        # The picture itself is made from one noise map at the coarsest level, and none above.
        first, *rest = pyramid_noise(self.sizes, [config.seed, 0, 0, 2], channels)
        self._own_noise = [first, *map(np.zeros_like, rest)]
        self._own_on_device = to_device(self._own_noise, self.device)
        self.steps_per_epoch = _STEPS_IN_AN_EPOCH * self.stages
        self.default_epochs = _EPOCHS if config.data else _EPOCHS_ON_THE_SAMPLE
        self.state = {"level": 0}
        self._below: dict[int, Any] = {}
        self._made: chainer.Variable | None = None

    def batch(self, step: int, share: Share) -> Any:
        rows = range(self.config.batch_size)[share.of(self.config.batch_size)]
        sizes, keys = (
            self.sizes[: self.state["level"] + 1],
            [[self.config.seed, step, row, 1] for row in rows],
        )
        blend = np.array([np.random.default_rng(key[:-1]).random((1, 1, 1), "f") for key in keys])
        return [pyramid_noise(sizes, key, self._channels) for key in keys], blend

    def phases(self, stage: int) -> Sequence[Phase]:
        rate = {"lr": self.config.d_lr or self.config.lr}
        judging = functools.partial(self._discriminator_loss, stage)
        return [
            Phase("discriminator", self.training_only.judges[stage], judging, rate),
            Phase(
                "generator", self.link.levels[stage], functools.partial(self._generator_loss, stage)
            ),
        ]

    def begin_stage(self, stage: int) -> None:
        """A level starts from the weights below it, and its noise follows what it has to add."""
        self.state = {"level": stage}
        if (
            not self.config.init
            and self.link.levels[stage].gamma.shape == self.link.levels[stage - 1].gamma.shape
        ):
            for networks in self.link.levels, self.training_only.judges:
                networks[stage].copyparams(networks[stage - 1])
        error = self._real[stage] - chainer.as_array(self._reconstruction_below(stage))
        self.link.amplitudes[stage] = self.config.noise_amp * (error**2).mean() ** 0.5
        height, width = self.sizes[stage]
        notice(f"Level {stage} of 0 to {self.stages - 1}: {height} x {width} pixels")

    def validate(self, moment: Moment) -> Scores:
        own = self._pixels[moment.stage], self._picture(self._own_on_device[: moment.stage + 1])
        sheet = contact_sheet([*own, *self._samples(4, moment.stage + 1)], 3)
        save_preview(moment, enlarged(sheet, 800))
        return {}

    def test(self, moment: Moment) -> Findings:
        samples = self._samples(_SCORED, self.stages)
        shown = [
            (self._pixels[-1], "the picture"),
            *((own, f"seed {at}") for at, own in enumerate(samples[:11])),
        ]
        return Findings(
            scores=pyramid.patch_scores(self._pixels[-1], samples),
            galleries={
                "Samples": [Picture.of(enlarged(as_picture(own)), [name]) for own, name in shown],
                "As training went on: the picture, its reconstruction and four samples": previews(
                    moment.folder
                ),
            },
        )

    def learned(self) -> dict[str, Any]:
        return {"sizes": self.sizes, "picture": self._pixels[-1], "own_noise": self._own_noise[0]}

    def split_rows(self) -> Iterable[Mapping[str, Any]]:
        return [{"file": str(self.config.data or SAMPLE.name), "split": "train"}]

    def data_hashes(self) -> dict[str, str]:
        return {"data": fingerprint(self.config.data or SAMPLE)}

    def fine_tune(self, start: Checkpoint) -> None:
        if start.learned_arrays["picture"].shape[2] != self._channels:
            raise InputError(
                f"--init: one of {start.path} and this picture is grey, and one is not."
            )
        super().fine_tune(start)

    def _discriminator_loss(self, level: int, batch: Any) -> Loss:
        (noises, blend), real = batch, self._real[level]
        judge, is_reused = self.training_only.judges[level], self.config.accumulate == 1
        with chainer.using_config("enable_backprop", is_reused):
            made = self._made_from(noises)
        self._made = made if is_reused else None
        scores = judge(self.device.xp.concatenate([real, made.array]))
        signs = self.device.xp.ones((len(scores), 1, 1, 1), np.float32)
        signs[0] = -len(made)
        # As in the paper's code, the gradient's length is taken at each pixel, over the channels.
        penalty = losses.gradient_penalty(judge, real + blend * (made.array - real), (1,))
        total = (
            F.sum(scores * signs) / scores[0].size
            + self.config.gp_weight * penalty / real[0, 0].size
        )
        return Loss(total, len(made))

    def _generator_loss(self, level: int, batch: Any) -> Loss:
        made = self._made_from(batch[0]) if self._made is None else self._made
        self._made = None
        scores = self.training_only.judges[level](made)
        fooling = losses.backward_into_generator(-F.sum(scores) / scores[0].size, made)
        own = self.link([self._own_on_device[level]], self._reconstruction_below(level), level)
        error = F.mean_squared_error(own, self._real[level]) * len(made)
        (self.config.reconstruction_weight * error).backward()
        total = fooling + self.config.reconstruction_weight * error.array
        return Loss(total, len(made), {"reconstruction": error.array})

    def _made_from(self, noises: Sequence[Sequence[Any]]) -> chainer.Variable:
        with chainer.no_backprop_mode():
            below = [self.link(own[:-1]) for own in noises]
        level = len(noises[0]) - 1
        return F.concat(
            [self.link(own[-1:], each, level) for own, each in zip(noises, below, strict=True)], 0
        )

    def _reconstruction_below(self, level: int) -> Any:
        """At this level's size. It is the same all through the stage."""
        if level and level not in self._below:
            with chainer.no_backprop_mode():
                self._below = {
                    level: resized(self.link(self._own_on_device[:level]), self.sizes[level])
                }
        return self._below.get(level)

    def _samples(self, count: int, levels: int) -> np.ndarray:
        noises = (pyramid_noise(self.sizes[:levels], seed, self._channels) for seed in range(count))
        return np.array([self._picture(to_device(own, self.device)) for own in noises])

    def _picture(self, noises: Sequence[Any]) -> np.ndarray:
        return as_bytes(to_host(self.link(noises)))[0]

    def facts(self) -> dict[str, str]:
        return {"Levels": ", ".join(f"{height} x {width}" for height, width in self.sizes)}
