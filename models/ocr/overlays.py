"""Pictures with their regions drawn in."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import warnings
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from zoo.datasets.columns import unique_names
from zoo.datasets.image_items import Item
from zoo.datasets.pictures import as_picture, flattened, open_picture
from zoo.errors import InputError
from zoo.files import atomic_writer
from zoo.models.ocr.reading import Region

_COLOURS = ("#e6194b", "#00a83e", "#2f6bff", "#f58231", "#b01eb4", "#009999")
_LEAST_SIDE, _GAP = 320, 6


def overlay(
    picture: Image.Image, regions: Sequence[Region], side: int = _LEAST_SIDE
) -> Image.Image:
    """A small picture is first enlarged, until its longer side has that length."""
    scale = max(side / max(picture.size), 1)
    size = round(picture.width * scale), round(picture.height * scale)
    result = picture.convert("RGB").resize(size, Image.Resampling.BICUBIC)
    pen, thickness = ImageDraw.Draw(result), max(round(max(size) / 300), 2)
    font = _font(6 * thickness)
    for region, colour in zip(regions, itertools.cycle(_COLOURS)):
        outline = [(x * scale, y * scale) for x, y in region.outline]
        pen.line([*outline, outline[0]], colour, thickness)
        if region.text:
            left, top = outline[0]
            left = max(min(left, size[0] - font.getlength(region.text)), 0)
            place = left, min(max(top - 7 * thickness, 0), size[1] - 7 * thickness)
            pen.rectangle(pen.textbbox(place, region.text, font), colour)
            pen.text(place, region.text, "white", font)
    return result


class OverlayFolder:
    """Saves each picture as a PNG of a like name. Neighbouring boxes of one photo share one."""

    def __init__(
        self, path: Path, inputs: Sequence[Path], items: Sequence[Item], bit_depth: int | None
    ) -> None:
        folders = {Path(own).resolve() for own in {os.path.dirname(item.file) for item in items}}
        is_inside = any(path.resolve().is_relative_to(own.resolve()) for own in inputs)
        if is_inside or path.resolve() in folders or path.is_file():
            raise InputError(
                f"--draw {path} must be a folder apart from the inputs. Choose another."
            )
        runs = [next(own) for _, own in itertools.groupby(items, lambda item: item.name)]
        stems = (Path(i.file).stem + ("" if i.row is None else f"-{i.row}") for i in runs)
        self._names = iter(zip(runs, unique_names((), stems), strict=True))
        self._path, self._bit_depth = path, bit_depth
        self._item: Item | None = None
        self._regions: list[Region] = []

    def add(self, item: Item, regions: Sequence[Region]) -> None:
        if self._item and self._item.name != item.name:
            self.finish()
        self._item = item
        self._regions += regions

    def finish(self) -> None:
        if not (item := self._item):
            return
        name = next(name for first, name in self._names if first.name == item.name)
        with warnings.catch_warnings(action="ignore"), contextlib.ExitStack() as stack:
            if item.pixels is None:
                picture = open_picture(stack.enter_context(open(item.file, "rb")))
            else:
                picture = as_picture(item.pixels)
            drawn = overlay(flattened(picture, 3, self._bit_depth), self._regions)
        with atomic_writer(self._path / f"{name}.png") as stream:
            drawn.save(stream, "PNG", compress_level=1)
        self._item, self._regions = None, []


def sheet(tiles: Sequence[Image.Image], width: int) -> Image.Image:
    """In rows, as words are set on a page."""
    places, x, y, row_height = [], 0, 0, 0
    for tile in tiles:
        if x and x + tile.width > width:
            x, y, row_height = 0, y + row_height + _GAP, 0
        places.append((x, y))
        x, row_height = x + tile.width + _GAP, max(row_height, tile.height)
    result = Image.new("RGB", (max(width, *(t.width for t in tiles)), y + row_height), "white")
    for tile, place in zip(tiles, places, strict=True):
        result.paste(tile, place)
    return result


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    import matplotlib as mpl

    return ImageFont.truetype(
        Path(mpl.get_data_path(), "fonts", "ttf", "DejaVuSans-Bold.ttf"), size
    )
