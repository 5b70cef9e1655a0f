"""A trained generator of pictures."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zoo import settings
from zoo.datasets.classes import find_class
from zoo.datasets.images import Images, ListOptions, list_images
from zoo.datasets.named import data_path
from zoo.datasets.pictures import Pixels
from zoo.errors import InputError
from zoo.models.gan import network
from zoo.models.gan.config import DCGANConfig, EvaluateOptions, SampleOptions
from zoo.models.gan.features import MOST_SCORED, NONE, Features, generated_count
from zoo.models.gan.sheets import blended, write_pictures
from zoo.predictor import Predictor
from zoo.tools.examples import Example, some_ids

_AT_ONCE = 1024


class GANPredictor(Predictor):
    """What ``zoo.load`` returns for ``dcgan``, ``sngan`` and ``sagan``."""

    @property
    def classes(self) -> tuple[str, ...]:
        """In the order of the link's labels. Empty if it has none."""
        return tuple(self.checkpoint.learned["classes"])

    def build_link(self) -> Any:
        return network.build_generator(self.config, len(self.classes))

    def sample(
        self, count: int = 16, *, seed: int = 0, label: str | None = None, truncation: float = 1.0
    ) -> Pixels:
        """Bytes (count, H, W, 1 or 3), for seeds from ``seed`` on.

        Without a ``label``, a seed's class is ``classes[seed % len(classes)]``.
        """
        given = {"count": count, "seed": seed, "label": label, "truncation": truncation}
        return np.array(
            [pixels for _, pixels in self._samples(settings.build(SampleOptions, given))]
        )

    def write_samples(self, out: str | os.PathLike[str] | None = None, **options: Any) -> None:
        chosen = settings.build(SampleOptions, options)

        def between(start: int, end: int, shares: np.ndarray) -> Pixels:
            """It keeps the first picture's class, since classes do not blend."""
            one, other = network.noise_for(self.link, [start, end]) * chosen.truncation
            noise = np.array([blended(one, other, share) for share in shares])
            noise = noise.clip(-1, 1) if isinstance(self.config, DCGANConfig) else noise
            return self._pictures(noise, self._labels([chosen.seed] * len(shares), chosen.label))

        self._labels([], chosen.label)
        write_pictures(out, chosen, self._samples(chosen), between)

    def evaluate(
        self, data: str | os.PathLike[str] | None = None, **options: Any
    ) -> dict[str, Any]:
        """Up to 10,000 of the pictures are scored, evenly spread."""
        from zoo.models.gan.data import evenly

        chosen = settings.build(EvaluateOptions, options)
        self._check_needs_data(data, options.keys() - {"scored_by", "count"})
        if chosen.scored_by == NONE:
            raise InputError("--scored-by none is for training. With no network, give pixels.")
        real = self._own_test_part() if data is None else self._read(data, chosen)
        source = chosen.scored_by or self.config.scored_by
        features = Features(source, self.config.image_size, self.device, self.threads)
        pictures = real.take(evenly(np.arange(len(real)), MOST_SCORED))
        count = chosen.count or self.config.count or generated_count(len(pictures))
        with self.inference():
            like = self.checkpoint.learned_arrays["label_cycle"]
            made = network.by_seed(self.link, self.config.image_size, count, like)
            return features.scores(pictures, made)

    def example(self, batch_size: int, length: int) -> Example:
        inputs = {"noise": network.noise_for(self.link, range(batch_size))}
        if self.classes:
            inputs["labels"] = some_ids(len(self.classes), batch_size)
        return Example(inputs, lambda **given: {"pictures": self.link(*given.values())})

    def export_metadata(self) -> dict[str, Any]:
        kind = "uniform from -1 to 1" if isinstance(self.config, DCGANConfig) else "standard normal"
        return {"classes": self.classes, "noise": kind, "pictures": "from -1 to 1"}

    def _samples(self, chosen: SampleOptions) -> Iterator[tuple[str, Pixels]]:
        end = chosen.seed + chosen.count
        for first in range(chosen.seed, end, _AT_ONCE):
            seeds = range(first, min(first + _AT_ONCE, end))
            labels = self._labels(seeds, chosen.label)
            names = [""] * len(seeds) if labels is None else [self.classes[at] for at in labels]
            noise = network.noise_for(self.link, seeds) * chosen.truncation
            yield from zip(names, self._pictures(noise, labels), strict=True)

    def _pictures(self, noise: np.ndarray, labels: np.ndarray | None) -> Pixels:
        with self.inference():
            return np.concatenate(
                [*network.generated(self.link, self.config.image_size, noise, labels)]
            )

    def _labels(self, seeds: Sequence[int], name: str | None) -> np.ndarray | None:
        if not (classes := self.classes):
            if name is not None:
                raise InputError(
                    "This model has no classes. For --label, train sngan on class folders."
                )
            return None
        if name is None:
            return np.array([seed % len(classes) for seed in seeds], np.int32)
        return np.full(len(seeds), find_class(classes, name), np.int32)

    def _read(self, data: str | os.PathLike[str], chosen: EvaluateOptions) -> Images:
        from zoo.models.gan.data import evenly

        path, frame = data_path(data, "images"), network.frame_of(self.config)
        frame = dataclasses.replace(frame, bit_depth=chosen.bit_depth or frame.bit_depth)
        items = list_images(path, ListOptions(False, encoding=chosen.encoding), frame.bit_depth)
        items = [items[at] for at in evenly(np.arange(len(items)), MOST_SCORED)]
        real = Images(items, frame, threads=self.threads, strict=chosen.strict)
        if len(real) < 2:
            raise InputError(
                f"{path} is one picture, and scores compare two sets. Give a folder of them."
            )
        self._warn_if_trained_on(real.digests, "picture", path, "a copy would score well too")
        return real

    def _own_test_part(self) -> Images:
        from zoo.models.gan.data import list_source

        frame = network.frame_of(self.config)
        reader = functools.partial(Images, frame=frame, threads=self.threads, strict=True)
        real: Images = self._own_test_pictures(list_source, reader, labels=False)[1]
        return real
