"""Scenes of handwritten numbers, placed at random and labelled from left to right.

Each is 96 pixels square, with one to three numbers of one or two of MNIST's digits, at their own
size. A number's box is the smallest that holds its ink, and its place in the label follows the
middle of that box.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 96
APART = 10, 4  # Two numbers have this many pixels between them across, or down.
Box = tuple[int, int, int, int]


def write_scenes(
    folder: Path, digits: np.ndarray, labels: np.ndarray, count: int
) -> list[list[Box]]:
    """Returns each scene's boxes, which are not written."""
    rng, lines, boxes = np.random.default_rng(count), [], []
    folder.mkdir(parents=True)
    for index in range(count):
        pixels, placed = _scene(digits, labels, rng)
        Image.fromarray(pixels).save(folder / f"{index}.png", compress_level=1)
        lines.append(f"{index}.png\t{' '.join(text for _, text in placed)}\n")
        boxes.append([box for box, _ in placed])
    (folder / "labels.tsv").write_text("".join(lines))
    return boxes


def _scene(
    digits: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, list[tuple[Box, str]]]:
    chosen = [rng.integers(len(digits), size=rng.integers(1, 3)) for _ in range(rng.integers(1, 4))]
    inks = [_number(digits[own], rng) for own in chosen]
    while True:
        corners = [[int(rng.integers(SIDE - side + 1)) for side in ink.shape] for ink in inks]
        boxes = [
            (x, y, x + i.shape[1], y + i.shape[0]) for (y, x), i in zip(corners, inks, strict=True)
        ]
        if all(_are_apart(a, b) for at, a in enumerate(boxes) for b in boxes[:at]):
            break
    pixels = np.zeros((SIDE, SIDE), np.uint8)
    for (left, top, right, bottom), ink in zip(boxes, inks, strict=True):
        pixels[top:bottom, left:right] = ink
    texts = ["".join(map(str, labels[own])) for own in chosen]
    return pixels, sorted(zip(boxes, texts, strict=True), key=lambda own: own[0][0] + own[0][2])


def _number(digits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    gap = np.zeros((28, rng.integers(1, 4)), np.uint8)
    row = np.hstack([part for own in digits for part in (own[:, own.any(axis=0)], gap)][:-1])
    inked = np.flatnonzero(row.any(axis=1))
    return row[inked[0] : inked[-1] + 1]


def _are_apart(one: Box, other: Box) -> bool:
    return any(max(one[at] - other[at + 2], other[at] - one[at + 2]) >= APART[at] for at in (0, 1))
