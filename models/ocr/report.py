"""What a reader's report shows: its regions as it learned, and its mistakes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from zoo.datasets.image_items import Item
from zoo.datasets.output import open_results
from zoo.datasets.pictures import Pixels, as_picture
from zoo.models.ocr.data import shown_file
from zoo.models.ocr.overlays import overlay, sheet
from zoo.models.ocr.reading import Reading
from zoo.training.findings import Picture

PREVIEWED = 9
_EXAMPLES = 12
_SHEET, _SCENE_TILE, _LINE_TILE = 520, 168, 72


def preview(
    pictures: Sequence[Pixels], readings: Sequence[Reading], are_scenes: bool
) -> Image.Image:
    return sheet([_tile(*own, are_scenes) for own in zip(pictures, readings, strict=True)], _SHEET)


def examples(
    items: Sequence[Item], pictures: Sequence[Pixels], readings: Sequence[Reading], are_scenes: bool
) -> dict[str, list[Picture]]:
    """The most confident mistakes, which are often wrong labels, and the first right readings."""

    def shown(rows: list[int]) -> list[Picture]:
        return [
            Picture.of(
                sheet([_tile(pictures[row], readings[row], are_scenes)], 340),
                [
                    f"read {readings[row].text!r} ({readings[row].confidence:.0%})",
                    f"labelled {items[row].label!r}",
                    os.path.join(*Path(items[row].name).parts[-2:]),
                ],
            )
            for row in rows[:_EXAMPLES]
        ]

    wrong = {row for row, item in enumerate(items) if readings[row].text != item.label}
    surest = sorted(wrong, key=lambda row: (-readings[row].confidence, row))
    right = [row for row in range(len(items)) if row not in wrong]
    galleries = {"The most confident mistakes": shown(surest), "Read correctly": shown(right)}
    return {heading: own for heading, own in galleries.items() if own}


def write_predictions(
    path: Path, items: Sequence[Item], readings: Sequence[Reading | None]
) -> None:
    with open_results(path, ["file", "label", "text", "confidence", "error"]) as table:
        for item, own in zip(items, readings, strict=True):
            results = [own.text, own.confidence, None] if own else [None, None, "cannot be read"]
            table.write([shown_file(item), item.label, *results])


def _tile(pixels: Pixels, reading: Reading, is_scene: bool) -> Image.Image:
    height, width, _ = pixels.shape
    side = _SCENE_TILE if is_scene else max(width, height) * _LINE_TILE // height
    return overlay(as_picture(pixels), reading.regions, side)
