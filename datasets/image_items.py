"""What is known of a picture before it is decoded."""

from __future__ import annotations

from typing import NamedTuple

from zoo.datasets.pictures import Pixels


class Item(NamedTuple):
    """One picture.

    Attributes:
        file: Its path, or that of the array that holds it.
        label: As written, or None.
        part: An index into ``splits.PARTS``, if the data says where it belongs.
        group: Pictures that share one stay in one part.
        row, pixels: For a picture in an array: its index, and its values as (H, W, C).
        problem: Why it cannot be read, or "".
        box: The part that counts: left, top, right and bottom, in pixels of the upright picture.
        level: Where it first comes in a curriculum.
    """

    file: str
    label: str | None = None
    part: int | None = None
    group: str | None = None
    row: int | None = None
    pixels: Pixels | None = None
    problem: str = ""
    box: tuple[float, ...] | None = None
    level: int = 0

    @property
    def name(self) -> str:
        return self.file if self.row is None else f"{self.file}[{self.row}]"
