"""Made-up photos of meters: drums and seven-segment displays, in a housing, with glare and tilt.

This shares no code with the product's synthetic text, and each photo has a style of its own.
"""

from __future__ import annotations

import io
from pathlib import Path
from random import Random
from typing import Any

import matplotlib as mpl
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

FONTS = [
    Path(mpl.get_data_path(), "fonts", "ttf", f"{name}.ttf")
    for name in ("cmss10", "cmtt10", "cmb10", "cmr10", "STIXGeneralBol")
]
LIT = "abcdef bc abdeg abcdg bcfg acdfg acdefg abc abcdefg abcdfg".split()  # noqa: SIM905
HEIGHT = 96


def write_meters(folder: Path, count: int, seed: int) -> None:
    rng, lines = Random(seed), []
    folder.mkdir(parents=True)
    for index in range(count):
        text = "".join(rng.choices("0123456789", k=rng.randint(4, 8)))
        if rng.random() < 0.3:
            text = "0" * (zeros := rng.randint(1, 3)) + text[zeros:]
        window = rng.choice([_drums, _display])(text, rng)
        (folder / f"{index}.jpg").write_bytes(_photographed(_housed(window, rng), rng))
        lines.append(f"{index}.jpg\t{text}\n")
    (folder / "labels.tsv").write_text("".join(lines))


def _drums(text: str, rng: Random) -> Image.Image:
    """A drum that is turning shows part of the next digit too."""
    font = ImageFont.truetype(rng.choice(FONTS), rng.randint(74, 92))
    cell, gap, red = rng.randint(54, 72), rng.randint(3, 16), rng.randint(0, 3)
    face, ink = rng.choice([("#141414", "#eeeeee"), ("#e8e6dd", "#151515")])
    picture = Image.new("RGB", (len(text) * (cell + gap) + gap, HEIGHT), _any_colour(rng))
    for at, digit in enumerate(text):
        is_red = at >= len(text) - red
        drum = Image.new("RGB", (cell, HEIGHT), "#a8201a" if is_red else face)
        turn = rng.uniform(-0.2, 0.2) if at == len(text) - 1 else rng.gauss(0, 0.03)
        for step in -1, 0, 1:
            place = cell / 2, HEIGHT * (0.5 + turn + 0.85 * step) + 0.33 * font.size
            shown = str((int(digit) + step) % 10)
            ImageDraw.Draw(drum).text(place, shown, "#f2f2f2" if is_red else ink, font, "ms")
        shade = 1 - rng.uniform(0.2, 0.7) * np.linspace(-1, 1, HEIGHT)[:, None, None] ** 2
        picture.paste(_picture(np.asarray(drum) * shade), (gap + at * (cell + gap), 0))
    return picture


def _display(text: str, rng: Random) -> Image.Image:
    """Liquid crystal or LEDs: rounded strokes that lean, with the unlit ones showing."""
    back, front = rng.choice(
        [((150, 165, 140), (25, 30, 30)), ((90, 140, 220), (15, 20, 50)),
         ((18, 8, 8), (255, 60, 40)), ((5, 15, 10), (70, 255, 120)), ((215, 160, 60), (40, 25, 10))]
    )  # fmt: skip
    wide, thick, lean = rng.randint(28, 42), rng.randint(6, 12), rng.choice([0, 0.08, 0.15])
    pitch, faint = wide + thick + rng.randint(10, 24), rng.uniform(0, 0.15)
    picture = Image.new("RGB", (len(text) * pitch + 24, HEIGHT), back)
    pen = ImageDraw.Draw(picture)
    bars = {"a": (14, 0), "g": (48, 0), "d": (82, 0)}
    bars |= {"f": (14, -1), "b": (14, 1), "e": (48, -1), "c": (48, 1)}
    for at, digit in enumerate(text):
        for name, (y, side) in bars.items():
            left, inset = 18 + at * pitch, 0.75 * thick
            x = left + wide * (side > 0)
            ends = (
                [(x, y + inset), (x, y + 34 - inset)]
                if side
                else [(left + inset, y), (left + wide - inset, y)]
            )
            ends = [(u + lean * (48 - v), v) for u, v in ends]
            share = 1 if name in LIT[int(digit)] else faint
            colour = tuple(round(b + share * (f - b)) for b, f in zip(back, front, strict=True))
            pen.line(ends, colour, thick)
            for u, v in ends:
                pen.ellipse((u - thick / 2, v - thick / 2, u + thick / 2, v + thick / 2), colour)
    return picture


def _housed(window: Image.Image, rng: Random) -> Image.Image:
    picture = Image.new("RGB", (window.width + 400, HEIGHT + 400), _any_colour(rng))
    pen, rim = ImageDraw.Draw(picture), rng.randint(2, 10)
    pen.rectangle(
        (200 - rim, 200 - rim, 200 + window.width + rim, 200 + HEIGHT + rim), _any_colour(rng)
    )
    for y in 160, 200 + HEIGHT + 14:
        small = rng.choice(["kWh", "m3  No. 48213", "230 V  50 Hz", "x 0.001", ""])
        place = rng.randint(200, 100 + window.width), y
        pen.text(place, small, _any_colour(rng), ImageFont.truetype(FONTS[0], 26))
    picture.paste(window, (200, 200))
    return picture


def _photographed(picture: Image.Image, rng: Random) -> bytes:
    width, angle = picture.width - 400, rng.uniform(-10, 10)
    down = HEIGHT / 2 + abs(np.sin(np.radians(angle))) * width / 2
    quad = [
        middle + sign * (half + rng.uniform(6, 34))
        for signs in ((-1, -1), (-1, 1), (1, 1), (1, -1))
        for middle, half, sign in zip(
            np.divide(picture.size, 2), (width / 2 + 6, down), signs, strict=True
        )
    ]
    size = width + 50, int(2 * down) + 40
    bicubic = Image.Resampling.BICUBIC
    picture = picture.rotate(angle, bicubic).transform(size, Image.Transform.QUAD, quad, bicubic)
    values = np.asarray(picture.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 2.5))), float)
    y, x = np.indices(values.shape[:2])[..., None]
    values *= rng.uniform(0.45, 1.1)
    for _ in range(rng.randint(0, 2)):
        u, v = x - rng.uniform(0, size[0]), y - rng.uniform(0, size[1])
        glare = np.exp(
            -(((u + rng.uniform(-1, 1) * v) / rng.uniform(20, 120)) ** 2) - (v / 70) ** 2
        )
        values += (255 - values) * glare * rng.uniform(0.3, 0.8)
    values += np.random.default_rng(rng.getrandbits(32)).normal(0, rng.uniform(1, 9), values.shape)
    stream, scale = io.BytesIO(), rng.uniform(0.4, 1)
    picture = _picture(values).resize((int(size[0] * scale), int(size[1] * scale)))
    picture.save(stream, "JPEG", quality=rng.randint(45, 90))
    return stream.getvalue()


def _any_colour(rng: Random) -> tuple[int, ...]:
    level = rng.randint(20, 225)
    return tuple(level + rng.randint(-20, 30) for _ in range(3))


def _picture(values: Any) -> Image.Image:
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))
