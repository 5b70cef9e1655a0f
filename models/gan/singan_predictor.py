"""A trained SinGAN."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageFilter

from zoo import settings
from zoo.console import warn
from zoo.datasets.pictures import Pixels, as_picture
from zoo.device import to_device, to_host
from zoo.errors import InputError
from zoo.files import user_paths
from zoo.models.gan import pyramid
from zoo.models.gan.config import PyramidEvaluateOptions, PyramidSampleOptions
from zoo.models.gan.inputs import as_bytes, signed
from zoo.models.gan.sheets import blended, write_pictures
from zoo.models.gan.singan import pyramid_noise, resized
from zoo.predictor import Predictor
from zoo.tools.examples import Example

_FEATHER = 3  # Pixels by which a mask is grown and softened.


class SinGANPredictor(Predictor):
    """What ``zoo.load`` returns for ``singan``."""

    @property
    def sizes(self) -> list[tuple[int, int]]:
        """Each level's height and width, coarsest first."""
        return [(height, width) for height, width in self.checkpoint.learned["sizes"]]

    def build_link(self) -> Any:
        channels = self.checkpoint.learned_arrays["picture"].shape[2]
        return pyramid.build_pyramid(self.config, self.sizes, channels)

    def sample(self, count: int | None = None, **options: Any) -> Pixels:
        """Bytes (count, H, W, 1 or 3). The count and the keywords are as for ``zoo sample``."""
        if written := options.keys() & {"sheet", "gif"}:
            raise InputError(f"{min(written)} makes a file, so it is for write_samples.")
        chosen = _chosen(options if count is None else options | {"count": count})
        plan = _Plan(self, chosen)
        return np.array([plan.picture(plan.noise(chosen.seed + at)) for at in range(chosen.count)])

    def write_samples(self, out: str | os.PathLike[str] | None = None, **options: Any) -> None:
        chosen = _chosen(options)
        plan = _Plan(self, chosen)

        def between(start: int, end: int, shares: np.ndarray) -> list[Pixels]:
            pairs = list(zip(plan.noise(start), plan.noise(end), strict=True))
            return [plan.picture([blended(*pair, share) for pair in pairs]) for share in shares]

        seeds = range(chosen.seed, chosen.seed + chosen.count)
        write_pictures(
            out, chosen, (("", plan.picture(plan.noise(seed))) for seed in seeds), between
        )

    def evaluate(
        self, data: str | os.PathLike[str] | None = None, **options: Any
    ) -> dict[str, Any]:
        """Against one picture: by default the training picture, which the checkpoint holds."""
        real = self.checkpoint.learned_arrays["picture"]
        if data is not None:
            given = pyramid.read_one(
                user_paths([data])[0], self.link.channels, self.config.bit_depth
            )
            real = pyramid.at_size(given, self.sizes[-1])
        samples = self.sample(settings.build(PyramidEvaluateOptions, options).count)
        with self.inference():
            return pyramid.patch_scores(real, samples)

    def example(self, batch_size: int, length: int) -> Example:
        """Always one picture, of the size that it was trained at."""
        plan = _Plan(self, PyramidSampleOptions())
        inputs = {f"noise{level}": own for level, own in enumerate(plan.noise(length))}
        return Example(
            inputs,
            lambda **given: {"picture": resized(self.link([*given.values()]), self.sizes[-1])},
        )

    def export_metadata(self) -> dict[str, Any]:
        noise = "standard normal; in noise0, the same in every channel"
        return {"noise": noise, "picture": "from about -1 to 1"}


def _chosen(options: dict[str, Any]) -> PyramidSampleOptions:
    once = {"count": 1} if options.get("image") else {}
    return settings.build(PyramidSampleOptions, once | options)


class _Plan:
    """What the samples of one call share: their sizes, and the picture that they start from."""

    def __init__(self, model: SinGANPredictor, chosen: PyramidSampleOptions) -> None:
        self._model = model
        levels, channels = model.checkpoint.run["stage"] + 1, model.link.channels
        if levels < len(model.sizes):
            warn(
                f"Only {levels} of {len(model.sizes)} levels are trained, so pictures are blurred."
            )
        self._levels = levels
        self._first = (
            max(levels - 2, 1) * bool(chosen.image)
            if chosen.first_level is None
            else chosen.first_level
        )
        if self._first >= levels:
            raise InputError(
                f"--first-level runs from 0 to {levels - 1}, and --image needs 1 or more."
            )
        if len(chosen.size) > 2 or (chosen.mask and not chosen.image):
            raise InputError("--size takes a height and a width, and --mask needs --image.")
        given = (
            pyramid.read_one(chosen.image, channels, model.config.bit_depth)
            if chosen.image
            else None
        )
        size = np.array([*chosen.size[:1], *chosen.size[-1:]] or model.sizes[-1])
        if given and not chosen.size:  # Its own proportions, with as many pixels as in training.
            size = np.array(given.size[::-1]) * np.sqrt(size.prod() / np.prod(given.size))
        scaled = np.maximum((np.array(model.sizes) * size / model.sizes[-1]).round(), 2)
        self._sizes = [(int(height), int(width)) for height, width in scaled]
        self._start, self._mask = self._starting_picture(given), None
        if given and chosen.mask:
            drawn = pyramid.read_one(chosen.mask, 1, None)
            if abs(drawn.width * given.height / (drawn.height * given.width) - 1) > 0.05:
                raise InputError(f"{chosen.mask} must have the proportions of {chosen.image}.")
            self._given = pyramid.at_size(given, self._sizes[-1])
            mask = as_picture(pyramid.at_size(drawn, self._sizes[-1]))
            grown = mask.filter(ImageFilter.MaxFilter(2 * _FEATHER + 1))
            self._mask = (
                np.atleast_3d(np.asarray(grown.filter(ImageFilter.BoxBlur(_FEATHER)))) / 255
            )

    def noise(self, seed: int) -> list[np.ndarray]:
        noises = pyramid_noise(self._sizes, seed, self._model.link.channels)
        return noises[self._first : self._levels]

    def picture(self, noises: Sequence[np.ndarray]) -> Pixels:
        with self._model.inference():
            made = self._model.link(
                to_device(list(noises), self._model.device), self._start, self._first
            )
            pixels = as_bytes(to_host(resized(made, self._sizes[-1])))[0]
        if self._mask is None:
            return pixels
        return (
            (self._given + self._mask * (pixels.astype(float) - self._given))
            .round()
            .astype(np.uint8)
        )

    def _starting_picture(self, given: Image.Image | None) -> Any:
        """What the level below the first would have made."""
        model, first = self._model, self._first
        if given:
            if not first:
                raise InputError(
                    "--image needs a --first-level of 1 or more, as level 0 starts from noise."
                )
            return model.device.send(signed(pyramid.at_size(given, self._sizes[first - 1])[None]))
        own = [model.checkpoint.learned_arrays["own_noise"]]
        own += map(np.zeros_like, pyramid_noise(model.sizes, 0, model.link.channels)[1:])
        with model.inference():
            return model.link(to_device(own[:first], model.device))
