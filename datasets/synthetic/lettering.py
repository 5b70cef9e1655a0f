"""Text as flat ink: white on black, with room round it, and at times with neighbours."""

from __future__ import annotations

import functools
import unicodedata
from random import Random
from typing import Any, NamedTuple

from PIL import Image, ImageDraw, ImageFont

from zoo.datasets.synthetic.seven_segment import draw_display

EM = 44
_ROOM = EM
_BASELINE = 2 * EM
_LOWEST_TOP = EM * 0.45  # A dash alone is still framed as small letters would be.


class Lettering(NamedTuple):
    """``box`` is round the text itself: left, top, right, bottom."""

    ink: Image.Image
    box: tuple[float, float, float, float]


class _Glyph(NamedTuple):
    ink: Image.Image
    left: int
    top: int
    advance: float


def needs_shaping(text: str) -> bool:
    """Whether letters join, combine or run from right to left, and so cannot be set one by one."""
    return not text.isascii() and any(
        unicodedata.category(each) in ("Mn", "Mc", "Cf")
        or unicodedata.bidirectional(each) in ("R", "AL")
        for each in text
    )


def letter(text: str, font: str | None, clutter: float, rng: Random) -> Lettering:
    """Without a font, in seven segments. ``clutter`` scales the chance of neighbours and rules."""
    if font is None:
        display = draw_display(text, int(0.75 * EM), rng)
        glyphs, tracking = [_Glyph(display, 0, -display.height, display.width)], 0.0
    elif needs_shaping(text):
        glyphs, tracking = [_glyph.__wrapped__(font, text, ImageFont.Layout.RAQM)], 0.0
    else:
        glyphs = [_glyph(font, character, ImageFont.Layout.BASIC) for character in text]
        # Wide tracking and real spaces would be told apart only by chance.
        is_wide = rng.random() < 0.1 and " " not in text
        tracking = EM * (rng.uniform(0.05, 0.4) if is_wide else rng.gauss(0, 0.03))
    length = sum(glyph.advance + abs(tracking) for glyph in glyphs)
    ink = Image.new("L", (int(length) + 2 * _ROOM, 3 * EM + _ROOM // 2))
    left, top, right, bottom = _set(ink, glyphs, _ROOM, _BASELINE, tracking)
    box = left, min(top, _BASELINE - _LOWEST_TOP), right, max(bottom, _BASELINE)
    if font is not None and rng.random() < 0.3 * clutter:
        _add_neighbours(ink, glyphs, box, rng)
    if rng.random() < 0.2 * clutter:
        _add_rules(ink, box, rng)
    return Lettering(ink, box)


@functools.lru_cache(2048)
def _font(path: str, layout: Any) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, EM, layout_engine=layout)


@functools.lru_cache(100_000)
def _glyph(path: str, text: str, layout: Any) -> _Glyph:
    font = _font(path, layout)
    left, top, right, bottom = map(int, font.getbbox(text, anchor="ls"))
    ink = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(ink).text((-left, -top), text, 255, font, "ls")
    box = ink.getbbox() or (0, 0, 0, 0)
    return _Glyph(ink.crop(box), left + box[0], top + box[1], font.getlength(text))


def _set(
    ink: Image.Image, glyphs: list[_Glyph], x: float, baseline: float, tracking: float
) -> tuple[float, ...]:
    """Returns the box of what it set."""
    boxes: list[Any] = []
    for glyph in glyphs:
        left, top = round(x + glyph.left), round(baseline + glyph.top)
        if glyph.ink.width:
            boxes.append((left, top, left + glyph.ink.width, top + glyph.ink.height))
            ink.paste(255, boxes[-1], glyph.ink)
        x += glyph.advance + tracking
    lefts, tops, rights, bottoms = zip(*boxes or [(_ROOM, baseline, x + 1, baseline)], strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def _add_neighbours(
    ink: Image.Image, glyphs: list[_Glyph], box: tuple[float, ...], rng: Random
) -> None:
    """Parts of the lines above and below, and of the next words, as a crop would catch them."""
    left, top, right, bottom = box
    for baseline, way in (top - bottom + _BASELINE, -1), (bottom - top + _BASELINE, 1):
        if rng.random() < 0.5:
            row = rng.choices(glyphs, k=len(glyphs) + 1)
            shift = way * EM * rng.uniform(0.08, 0.35)
            _set(ink, row, left + EM * rng.uniform(-1, 1), baseline + shift, 0)
    glyph, space = rng.choice(glyphs), EM * rng.uniform(0.25, 0.45)
    for x in left - space - glyph.advance, right + space:
        if rng.random() < 0.35:
            _set(ink, [glyph], x, _BASELINE, 0)


def _add_rules(ink: Image.Image, box: tuple[float, ...], rng: Random) -> None:
    """Underlines, and the edges of a sign."""
    pen, level = ImageDraw.Draw(ink), rng.randint(80, 255)
    for side, edge in enumerate(box):
        if rng.random() < (0.5 if side % 2 else 0.15):
            near = edge + (-1 if side < 2 else 1) * EM * rng.uniform(0.05, 0.25)
            far = near + (-1 if side < 2 else 1) * EM * rng.choice([0.03, 0.06, 0.12, 1])
            low, high = sorted((near, far))
            pen.rectangle(
                (0, low, ink.width, high) if side % 2 else (low, 0, high, ink.height), level
            )
