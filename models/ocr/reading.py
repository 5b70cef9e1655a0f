"""Running either network over pictures, for their text and where it lies."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.datasets.pictures import Pixels
from zoo.device import to_host
from zoo.models.ocr.decoding import Decoder
from zoo.models.ocr.inputs import text_picture_batch
from zoo.models.ocr.see import SEE
from zoo.ranks import spread

Point = tuple[float, float]

_PIXELS_AT_ONCE = 2**18
_FLAT = 3  # Grey levels between the darkest and the lightest pixel of a blank picture.
_CORNERS = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1], [1, 1, 1, 1]])


@dataclass(frozen=True)
class Region:
    """One word or line. ``outline`` is x and y in the upright picture, clockwise from top left."""

    text: str
    confidence: float
    outline: tuple[Point, ...]

    @property
    def corners(self) -> tuple[Point, ...]:
        """Top left, top right, bottom right and bottom left."""
        half = len(self.outline) // 2
        return tuple(self.outline[at] for at in (0, half - 1, half, -1))


@dataclass(frozen=True)
class Reading:
    """A picture's text: that of its regions, with spaces between. Confidence runs from 0 to 1."""

    text: str
    confidence: float
    regions: tuple[Region, ...] = ()


def read(
    link: Any, decoder: Decoder, pictures: Sequence[Pixels],
    boxes: Sequence[Sequence[float]] | None = None, *, keep_empty: bool = False,
) -> list[Reading]:  # fmt: skip
    """Call it outside training mode. ``boxes`` say what each picture was cut from.

    Only pictures of one width share a batch, so no result depends on the other pictures.
    """
    readings = [Reading("", 1.0)] * len(pictures)
    run = _read_scenes if isinstance(link, SEE) else _read_lines

    def work(rows: list[int]) -> list[Any]:
        x = link.device.send(text_picture_batch([pictures[row] for row in rows]))
        return list(zip(rows, run(link, decoder, x), strict=True))

    for results in spread(work, _batches(pictures)):
        for row, (found, ending) in results:
            box = boxes[row] if boxes else (0, 0, *pictures[row].shape[1::-1])
            regions = tuple(
                Region(text, confidence, _in_pixels(shares, box))
                for text, confidence, shares in found
                if text or keep_empty
            )
            text = " ".join(region.text for region in regions if region.text)
            readings[row] = Reading(text, ending * math.prod(own[1] for own in found), regions)
    return readings


def _batches(pictures: Sequence[Pixels]) -> Iterator[list[int]]:
    by_shape = collections.defaultdict(list)
    for row, pixels in enumerate(pictures):
        if np.ptp(pixels[..., 0]) > _FLAT or np.ptp(pixels, axis=(0, 1)).max() > _FLAT:
            by_shape[pixels.shape].append(row)
    for (height, width, _), rows in by_shape.items():
        size = max(_PIXELS_AT_ONCE // (height * width), 1)
        yield from (rows[start : start + size] for start in range(0, len(rows), size))


def _read_lines(link: Any, decoder: Decoder, x: Any) -> Iterator[tuple[list[Any], float]]:
    knots = link.knots(x)
    texts = decoder(to_host(link.recogniser(link.straightened(x, knots))))
    bands = np.tile([[0], [1], [0]], (len(x), 1, 2)) if knots is None else to_host(knots)
    for (text, confidence), (middle, half, pixels) in zip(texts, bands, strict=True):
        across, lean = np.linspace(-1, 1, len(middle)), 2 * pixels / (x.shape[3] - 1)
        top, bottom = np.c_[across - lean, middle - half], np.c_[across + lean, middle + half]
        yield [(text, confidence, _shares(np.r_[top, bottom[::-1]], x.shape[2:]))], 1.0


def _read_scenes(link: SEE, decoder: Decoder, x: Any) -> Iterator[tuple[list[Any], float]]:
    found, logits = link.find_and_read(x)
    shape, view = (len(x), link.views, link.regions), (x.shape[2], x.shape[3] // link.views)
    present = 1 - np.exp(to_host(found.choices)[..., -1].astype(float)).reshape(shape)
    corners = _shares((to_host(found.theta) @ _CORNERS).swapaxes(2, 3), view).reshape(*shape, 4, 2)
    corners[..., 0] = (corners[..., 0] + np.arange(link.views)[:, None, None]) / link.views
    for own, places, by_view in zip(to_host(logits), corners, present, strict=True):
        chances = np.append(by_view.mean(axis=0), 0)
        count, surest = int(np.argmax(chances < 0.5)), by_view.argmax(axis=0)
        regions = [
            (text, confidence * float(chances[at]), places[surest[at], at])
            for at, (text, confidence) in enumerate(decoder(own[:count]))
        ]
        yield regions, 1 - float(chances[count])


def _shares(points: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """From a grid's x and y, whose ends are the centres of the outer pixels, to 0 to 1."""
    sides = np.array(size[::-1])
    return ((points + 1) / 2 * (sides - 1) + 0.5) / sides


def _in_pixels(shares: np.ndarray, box: Sequence[float]) -> tuple[Point, ...]:
    points = box[:2] + shares * np.subtract(box[2:], box[:2])
    return tuple((x, y) for x, y in points.tolist())
