"""Pictures that a Python caller gives: paths, Pillow images or arrays, alone or in a list."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from zoo.datasets.image_arrays import as_pixels
from zoo.datasets.image_items import Item
from zoo.datasets.pictures import BadPicture, flattened
from zoo.errors import InputError


def as_items(pictures: Any, bit_depth: int | None) -> Iterator[Item]:
    if _is_array(pictures) and not _is_one(pictures):
        pictures = list(as_pixels(pictures, "The pictures", bit_depth))  # On one scale.
    for number, picture in enumerate([pictures] if _is_one(pictures) else pictures):
        name = f"picture {number}"
        if isinstance(picture, str | os.PathLike):
            yield Item(os.path.expanduser(picture))
        elif isinstance(picture, np.ndarray) and picture.ndim in (2, 3):
            yield Item(name, pixels=as_pixels(picture[None], name, bit_depth)[0])
        elif isinstance(picture, Image.Image):
            try:
                yield Item(name, pixels=np.asarray(flattened(picture, 3, bit_depth)))
            except BadPicture as error:
                yield Item(name, problem=str(error))
        else:
            raise InputError(f"Give paths, Pillow images or arrays, not {picture!r:.60}.")


def _is_array(pictures: Any) -> bool:
    return isinstance(pictures, np.ndarray) and pictures.dtype.kind in "buif"


def _is_one(pictures: Any) -> bool:
    """An array of three axes is one picture if its last could be channels."""
    if _is_array(pictures):
        shape = pictures.shape
        if len(shape) == 3 and shape[0] == 3 and shape[2] > 4:
            raise InputError(
                f"An array shaped {shape} could be one picture or three. Give a list of pictures."
            )
        return len(shape) < 3 or (len(shape) == 3 and shape[2] <= 4)
    return isinstance(pictures, str | os.PathLike) or not isinstance(pictures, Iterable)
