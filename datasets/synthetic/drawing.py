"""Whole pictures: one word or line, or a scene of several. This is what worker processes run."""

from __future__ import annotations

import math
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops

from zoo.datasets.synthetic.lettering import letter
from zoo.datasets.synthetic.paint import painted
from zoo.datasets.synthetic.warps import warped
from zoo.datasets.synthetic.wear import worn

_TRIES = 20


class Style(NamedTuple):
    """With a ``width``, pictures are scenes of that size."""

    height: int
    width: int | None
    channels: int
    difficulty: float


class Order(NamedTuple):
    """Each text with its font, or None for seven segments. With no text, a picture is blank."""

    seed: int
    texts: list[tuple[str, str | None]]
    lowercase: bool = False  # Only the label is lowered.


class Drawing(NamedTuple):
    """A line has its ``band``, as in ``Warped``. A scene has ``boxes``, in its text's order."""

    picture: Image.Image
    text: str
    band: np.ndarray | None = None
    boxes: Sequence[tuple[int, int, int, int]] = ()


def draw_all(style: Style, orders: Sequence[Order]) -> list[Drawing]:
    draw = _scene if style.width else _line
    drawings = ((draw(style, order.texts, Random(order.seed)), order) for order in orders)
    return [own._replace(text=label_of(own.text, order.lowercase)) for own, order in drawings]


def label_of(text: str, lowercase: bool) -> str:
    """Letter by letter, so that a text has no character that its letters alone would lack."""
    return "".join(map(str.lower, text)) if lowercase else text


def _line(style: Style, texts: list[tuple[str, str | None]], rng: Random) -> Drawing:
    if not texts:
        nothing = Image.new("L", (int(style.height * rng.uniform(1, 5)), style.height))
        return Drawing(_finished(nothing, style.height, style, rng), "")
    lettering = letter(*texts[0], style.difficulty, rng)
    ink, band, text_height = warped(lettering, style.height, style.difficulty, rng)
    return Drawing(_finished(ink, text_height, style, rng), texts[0][0], band)


def _scene(style: Style, texts: list[tuple[str, str | None]], rng: Random) -> Drawing:
    """Regions lie apart, and are labelled from left to right. One with no room is left out."""
    size = style.width or 0, style.height
    ink, smallest = Image.new("L", size), float(min(size))
    placed: list[tuple[tuple[int, int, int, int], str]] = []
    for text, font in texts:
        own, _, text_height = warped(letter(text, font, 0, rng), 48, style.difficulty / 3, rng)
        own = own.crop(own.getbbox())
        wanted = min(size) * rng.uniform(0.16, 0.26) * min(1, math.sqrt(3 / len(texts)))
        scale = min(wanted / text_height, 0.6 * size[0] / own.width, 0.6 * size[1] / own.height)
        own = own.resize([math.ceil(side * scale) for side in own.size], Image.Resampling.BILINEAR)
        for _ in range(_TRIES):
            left, top = (rng.randint(0, a - b) for a, b in zip(size, own.size, strict=True))
            box = left, top, left + own.width, top + own.height
            if all(_are_apart(box, other, wanted) for other, _ in placed):
                ink.paste(ImageChops.lighter(ink.crop(box), own), box)
                placed.append((box, text))
                smallest = min(smallest, text_height * scale)
                break
    placed.sort(key=lambda each: each[0][0] + each[0][2])
    # The localiser sees a reduced copy, so a scene is worn less than a word.
    picture = _finished(ink, smallest, style._replace(difficulty=style.difficulty / 2), rng)
    return Drawing(
        picture.resize(size, Image.Resampling.BICUBIC),
        " ".join(text for _, text in placed),
        boxes=[box for box, _ in placed],
    )


def _are_apart(one: Sequence[int], other: Sequence[int], text_height: float) -> bool:
    across, down = (max(one[at] - other[at + 2], other[at] - one[at + 2]) for at in (0, 1))
    return across > 0.7 * text_height or down > 0.25 * text_height


def _finished(ink: Image.Image, text_height: float, style: Style, rng: Random) -> Image.Image:
    picture = painted(ink, text_height, style.channels, style.difficulty, rng)
    return worn(picture, text_height, style.difficulty, rng)
