"""Digits as a display draws them."""

from __future__ import annotations

from random import Random

from PIL import Image, ImageDraw

CHARACTERS = frozenset("0123456789.:- ")
_LIT = {
    "0": ["abcdef"], "1": ["bc"], "2": ["abdeg"], "3": ["abcdg"], "4": ["bcfg"], "5": ["acdfg"],
    "6": ["acdefg", "cdefg"], "7": ["abc", "abcf"], "8": ["abcdefg"], "9": ["abcdfg", "abcfg"],
    "-": ["g"], " ": [""],
}  # fmt: skip
# From one corner to another, in a digit 1 wide and 2 high.
_ENDS = {
    "a": (0, 0, 1, 0), "b": (1, 0, 1, 1), "c": (1, 1, 1, 2), "d": (0, 2, 1, 2),
    "e": (0, 1, 0, 2), "f": (0, 0, 0, 1), "g": (0, 1, 1, 1),
}  # fmt: skip
_SHARPER = 3


def draw_display(text: str, height: int, rng: Random) -> Image.Image:
    """White on black, in one random style."""
    size = height * _SHARPER
    half = size * rng.uniform(0.04, 0.09)  # Of a segment's thickness.
    across, down = size * rng.uniform(0.3, 0.55), size / 2 - half
    gap, space = half * rng.uniform(0, 0.6), 2 * half + size * rng.uniform(0.1, 0.3)
    unlit, variant = rng.choice([0, 0, rng.randint(10, 45)]), rng.choice([0, 0, -1])
    picture = Image.new("L", (int(len(text) * (across + space + 2 * half)) + _SHARPER, size))
    pen, left = ImageDraw.Draw(picture), half
    for character in text:
        if character in ".:":
            for y in [size - half] if character == "." else [0.3 * size, 0.7 * size]:
                pen.ellipse((left - half, y - half, left + half, y + half), 255)
            left += 3 * half
            continue
        for name, (x0, y0, x1, y1) in _ENDS.items():
            start = complex(left + x0 * across, half + y0 * down)
            end, way = complex(left + x1 * across, half + y1 * down), complex(x1 - x0, y1 - y0)
            tips = (start + gap * way, half * way), (end - gap * way, -half * way)
            outline = [tip + inward * side for tip, inward in tips for side in (1 + 1j, 0, 1 - 1j)]
            level = 255 if name in _LIT[character][variant] else unlit
            pen.polygon([(point.real, point.imag) for point in outline], level)
        left += across + space
    return picture.crop((0, 0, int(left - space + 2 * half) + _SHARPER, size)).reduce(_SHARPER)
