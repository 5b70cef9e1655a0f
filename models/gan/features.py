"""What pictures are compared by: the last layer but one of a classifier, or their own pixels."""

from __future__ import annotations

import functools
import os
from typing import Any

import numpy as np
from PIL import Image

import zoo
from zoo.console import notice, warn
from zoo.datasets.pictures import Pixels, as_picture
from zoo.errors import InputError
from zoo.models.gan import metrics
from zoo.models.gan.config import IMAGENET
from zoo.predictor import entry_of
from zoo.ranks import spread

PIXELS, NONE = "pixels", "none"
_THUMBNAIL, _AT_ONCE = 16, 128
_SMALL, _LARGE = 64, 128  # What the ImageNet network sees, of pictures up to 32 pixels and above.
_FEW = 2000
_FEWEST_GENERATED, MOST_SCORED = 1000, 10_000


class Features:
    """Raises ``ZooError`` if the network cannot be downloaded."""

    def __init__(self, source: str | None, size: int, device: Any, threads: int | None) -> None:
        source = source if source and source != NONE else IMAGENET
        self._network: Any = None
        self._side = (_SMALL if 2 * size <= _SMALL else _LARGE) if source == IMAGENET else None
        self.name = f"{PIXELS} at {_THUMBNAIL} px"
        if source != PIXELS:
            self._network = zoo.load(source, device=device, threads=threads)
            reads = entry_of(self._network.checkpoint).reads
            if reads != "images" or not hasattr(self._network, "embeddings"):
                model = self._network.checkpoint.model
                raise InputError(
                    f"--scored-by takes a resnet, a vgg or pixels, and {source} is a {model}."
                )
            side = self._side or self._network.config.image_size[0]
            self.name = (
                f"{os.path.abspath(source) if os.path.exists(source) else source} at {side} px"
            )

    def __call__(self, pictures: Pixels) -> np.ndarray:
        if self._network is None:
            return thumbnails(pictures)
        parts = np.split(pictures, range(_AT_ONCE, len(pictures), _AT_ONCE))
        run = functools.partial(self._network.embeddings, image_size=self._side)
        return np.concatenate([*spread(run, parts)])

    def scores(self, real: Pixels, made: Pixels) -> dict[str, Any]:
        notice(
            f"Scores by {self.name} cannot be compared with published FID, which uses Inception."
        )
        if len(real) < 2:
            warn("One real picture is too few to score against.")
        elif min(len(real), len(made)) < _FEW:
            warn(
                f"With {len(real):,} real and {len(made):,} generated pictures, frechet is too "
                "high. Compare it only at the same counts, or go by kid, which has no such bias."
            )
        return metrics.compare(self(real), self(made)) | {"features": self.name}


def generated_count(real: int) -> int:
    return min(max(real, _FEWEST_GENERATED), MOST_SCORED)


def thumbnails(pictures: Pixels) -> np.ndarray:
    """Rows of pixels from 0 to 1."""
    small = [as_picture(own).resize((_THUMBNAIL,) * 2, Image.Resampling.BOX) for own in pictures]
    return np.array(small, np.float32).reshape(len(pictures), -1) / 255
