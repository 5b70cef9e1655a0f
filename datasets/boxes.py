"""The four columns of a list of pictures that say which part of each to read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from zoo.console import notice
from zoo.datasets.cells import is_missing
from zoo.datasets.columns import find_column, quoted, require_column, words
from zoo.datasets.tables import Table
from zoo.errors import InputError

_USUAL = [
    names.split()
    for names in (
        "left top right bottom",
        "xmin ymin xmax ymax",
        "x0 y0 x1 y1",
        "x1 y1 x2 y2",
        "left top width height",
        "x y width height",
        "x y w h",
        "bbox_x bbox_y bbox_width bbox_height",
    )
]
_PIXELS = re.compile(r"[-+]?[0-9]{1,9}(?:\.[0-9]*|,(?![0-9]{3}$)[0-9]+)?")


class Boxes(NamedTuple):
    columns: list[int]
    has_sizes: bool  # The last two are a width and a height.

    def read(self, cells: Sequence[str]) -> tuple[tuple[float, ...] | None, str]:
        """Left, top, right and bottom, or None for the whole picture, and a problem or ""."""
        texts = [cells[at].strip() for at in self.columns]
        if all(map(is_missing, texts)):
            return None, ""
        if not all(map(_PIXELS.fullmatch, texts)):
            return None, f"the box {quoted(texts)} is not four numbers of pixels"
        left, top, right, bottom = (float(text.replace(",", ".")) for text in texts)
        if self.has_sizes:
            right, bottom = left + right, top + bottom
        if min(right - left, bottom - top) <= 1:
            return None, f"the box {quoted(texts)} is empty, or is not in pixels"
        return (left, top, right, bottom), ""


def find_boxes(table: Table, names: Sequence[str]) -> Boxes | None:
    """By the names given, or else by usual ones."""
    if len(names) not in (0, 4):
        raise InputError("--box-columns takes four names, as in left top right bottom.")
    if not names:
        names = next((own for own in _USUAL if _has_all(table, own)), ())
        if not names:
            return None
        if _has_all(table, ["x3", "y3"]):
            raise InputError(
                f"{table.path} gives four corners for each box. Name the columns of its left, top, "
                "right and bottom with --box-columns."
            )
        notice(f"{table.path}: pictures are cropped by the columns {quoted(names)}.")
    columns = [require_column(table.path, table.columns, name, "--box-columns") for name in names]
    return Boxes(columns, bool({"w", "width"} & set(words(table.columns[columns[2]]))))


def _has_all(table: Table, names: Sequence[str]) -> bool:
    return all(find_column(table.columns, name) is not None for name in names)
