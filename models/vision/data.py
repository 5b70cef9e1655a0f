"""Reading a run's pictures, and the settings that follow from them."""

from __future__ import annotations

import dataclasses
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zoo.datasets import images
from zoo.datasets.images import Item, ListOptions, list_images, survey
from zoo.datasets.labelled_images import needing_labels
from zoo.models.vision.config import ImageClassifierConfig, ResNetConfig
from zoo.training.parts import for_setting

SAMPLE = Path(images.__file__).with_name("samples") / "digits.npz"
_SMALL = 64  # Pictures up to this size are taken as they are.
_SMALLEST, _SMALLEST_TO_POOL = 4, 24


def list_source(config: ImageClassifierConfig, setting: str) -> list[Item]:
    """The pictures of ``data``, ``valid_data`` or ``test_data``."""
    path = getattr(config, setting) or SAMPLE
    group_column = config.group_column if setting == "data" else None
    options = ListOptions(True, config.label_column, group_column, config.encoding)
    items = needing_labels(list_images(path, options, config.bit_depth), path)
    return for_setting(items, setting, config)


def settled(config: ImageClassifierConfig, items: Sequence[Item]) -> ImageClassifierConfig:
    """With a value for each setting that was left to the pictures."""
    shapes = [] if config.image_size and config.color else survey(items)
    size = config.image_size or _usual_size(shapes, config.PHOTO_SIZE)
    is_grey = shapes and all(channels == 1 for _, _, channels in shapes)
    color = config.color or ("grey" if is_grey else "rgb")
    values: dict[str, Any] = {
        "image_size": size,
        "color": color,
        "augment": config.augment or ("shift" if min(size) <= _SMALL else "zoom"),
        "flip": color == "rgb" if config.flip is None else config.flip,
    }
    if isinstance(config, ResNetConfig) and not config.stem:
        small = "plain" if min(size) < _SMALLEST_TO_POOL else "pooled"
        values["stem"] = small if min(size) <= _SMALL else "imagenet"
    return dataclasses.replace(config, **values)


def _usual_size(shapes: Sequence[tuple[int, int, int]], photo_size: int) -> tuple[int, ...]:
    if not shapes:
        return (photo_size,)
    height, width = (statistics.median_low(shape[axis] for shape in shapes) for axis in (0, 1))
    if height * width > photo_size**2:
        return (min(photo_size, max(height, _SMALLEST), max(width, _SMALLEST)),)
    height, width = (min(max(side, _SMALLEST), 1024) for side in (height, width))
    return (height,) if height == width else (height, width)
