"""Reading and splitting a run's pictures, and the settings that follow from them."""

from __future__ import annotations

import dataclasses
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.console import counted, notice
from zoo.datasets import images
from zoo.datasets.images import Images, Item, ListOptions, list_images, survey
from zoo.datasets.labelled_images import ImageParts, needing_labels, split_images
from zoo.datasets.splits import TRAIN
from zoo.errors import InputError
from zoo.models.gan.config import SIZES, GANConfig
from zoo.training.parts import for_setting

SAMPLE = Path(images.__file__).with_name("samples") / "digits.npz"
_LARGEST_BY_DEFAULT = 64
_FEWEST_TO_CUT, _MOST_FOR_VALIDATION = (1000, 100), 1000
_MOST_TO_AUGMENT = 10_000


def list_source(config: Any, setting: str) -> list[Item]:
    """The pictures of ``data``, ``valid_data`` or ``test_data``."""
    path, is_main = getattr(config, setting) or SAMPLE, setting == "data"
    options = ListOptions(
        True, config.label_column, config.group_column if is_main else None, config.encoding
    )
    try:
        items = list_images(path, options, config.bit_depth)
    except InputError as error:  # Unclear labels do no harm if none are wanted.
        if (
            "--label-column" not in error.flags
            or getattr(config, "conditional", False) is not False
        ):
            raise
        items = list_images(path, dataclasses.replace(options, labelled=False), config.bit_depth)
    return for_setting(items, setting, config)


def settled(config: Any, items: Sequence[Item]) -> Any:
    """With a value for each setting that was left to the pictures."""
    shapes = survey(items) or [(SIZES[0], SIZES[0], 3)]
    side = min(statistics.median_low(min(shape[:2]) for shape in shapes), _LARGEST_BY_DEFAULT)
    train = [item for item in items if not item.part and not item.problem]
    values: dict[str, Any] = {
        "image_size": config.image_size or min(SIZES, key=lambda size: abs(size - side)),
        "color": config.color or ("grey" if all(shape[2] == 1 for shape in shapes) else "rgb"),
        "augment": config.augment or ("all" if len(train) < _MOST_TO_AUGMENT else "none"),
    }
    if getattr(config, "conditional", False) is None:
        values["conditional"] = _has_classes(train)
    return dataclasses.replace(config, **values)


def with_labels(items: Sequence[Item], config: Any) -> list[Item]:
    """Without classes, all have the label "". With them, only training pictures need one."""
    if not getattr(config, "conditional", False):
        return [item._replace(label="") for item in items]
    labelled = needing_labels(items, config.data or SAMPLE)
    return [
        item._replace(label=own.label) if item.part else own
        for item, own in zip(items, labelled, strict=True)
    ]


def split(pictures: Images, config: Any) -> ImageParts:
    if not any(item.part in (None, TRAIN) for item in pictures.items):
        raise InputError(f"{config.data} has no picture to train on, only validation or test ones.")
    train = [item for item in pictures.items if not item.part]
    known = {item.label for item in train}
    pictures.items = [i if i.label in known else i._replace(label=None) for i in pictures.items]
    sizes, most = config.split_sizes, 0
    if sizes == GANConfig.split_sizes:  # A part too small to score by is not worth its pictures.
        valid, test = (
            size * (len(train) >= least)
            for size, least in zip(sizes[1:], _FEWEST_TO_CUT, strict=True)
        )
        sizes, most = (1 - valid - test, valid, test), _MOST_FOR_VALIDATION
    return split_images(pictures, sizes, config.seed, most, any_labels=True)


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(int)]


def _has_classes(train: Sequence[Item]) -> bool:
    labels = {(item.label or "").strip() for item in train}
    if len(labels - {""}) < 2:
        return False
    if loose := sum(not (item.label or "").strip() for item in train):
        notice(
            f"Classes are not learned, as there is none for {counted(loose, 'picture')}. To leave "
            "those out and learn the classes, add --conditional."
        )
    elif len(labels) > max(len(train) // 2, 20):
        notice("Classes are not learned, as nearly every picture has its own.")
    return not loose and len(labels) <= max(len(train) // 2, 20)
