"""Pictures of text: cropped, brought to one height, and decoded only once."""

from __future__ import annotations

import functools
import hashlib
import io
import itertools
import math
import mmap
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from zoo.datasets.image_items import Item
from zoo.datasets.images import Decoded, decoded_by, digest_of, failure
from zoo.datasets.pictures import (
    BadPicture,
    Pixels,
    as_picture,
    flattened,
    open_picture,
    upright_shape,
)
from zoo.progress import Progress

MAX_ASPECT = 150
WIDTH_STEP = 16
# Tilted words have squat pictures, so those are widened more than in proportion.
SQUAT_BASE, SQUAT_SLOPE = 1.25, 0.6


@dataclass(frozen=True)
class Canvas:
    """The size that pictures are stretched to.

    Without a ``width`` each has its own: ``unit`` pixels for each of its heights, or more.
    """

    height: int
    width: int | None
    channels: int
    unit: float = 32
    bit_depth: int | None = None

    def width_for(self, aspect: float) -> int:
        exact = self.unit * max(aspect, SQUAT_BASE + SQUAT_SLOPE * aspect)
        return self.width or whole_steps(exact)

    def fitted(self, picture: Image.Image, width: int, box: Sequence[float] = ()) -> Pixels:
        resized = picture.resize((width, self.height), Image.Resampling.BICUBIC, box or None)  # type: ignore[arg-type]
        return np.asarray(resized).reshape(self.height, width, self.channels)


def whole_steps(width: float) -> int:
    return WIDTH_STEP * max(round(width / WIDTH_STEP), 2)


class TextPictures:
    """The readable ones among some pictures. Their pixels lie in a temporary file.

    Attributes:
        items, widths, digests: Of the readable ones. Digests are equal for copies of one file.
        places: Where each stood among those given.
        skipped: The others' names and problems.
    """

    def __init__(self, items: Sequence[Item], canvas: Canvas, threads: int) -> None:
        self.canvas = canvas
        self.skipped: list[tuple[str, str]] = []
        facts = []
        with tempfile.TemporaryFile() as file, Progress("reading", "pictures", len(items)) as shown:
            for place, each in enumerate(decoded_text(items, canvas, threads)):
                if each.pixels is None:
                    self.skipped.append((items[place].name, each.problem))
                else:
                    facts.append((place, each.pixels.shape[1], each.digest, file.tell()))
                    file.write(each.pixels.tobytes())
                shown.update(place + 1)
            file.write(b"\0")  # An empty file cannot be mapped.
            file.flush()
            self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        columns = np.array(facts, np.int64).reshape(-1, 4).T
        self.places, self.widths, self.digests, self._starts = columns
        self.items = [items[place] for place in self.places]

    def pixels(self, row: int) -> Pixels:
        shape = self.canvas.height, int(self.widths[row]), self.canvas.channels
        flat = np.frombuffer(self._bytes, np.uint8, math.prod(shape), int(self._starts[row]))
        return flat.reshape(shape)

    def content_hash(self, rows: Iterable[int]) -> str:
        """SHA-256 of those pictures' contents and all that is said of them, wherever they lie."""
        whole = hashlib.sha256()
        for row in rows:
            item = self.items[row]
            facts = int(self.digests[row]), item.label, item.part, item.group, item.box, item.level
            whole.update(ascii(facts).encode())
        return whole.hexdigest()


def decoded_text(items: Sequence[Item], canvas: Canvas, threads: int = 1) -> Iterator[Decoded]:
    shape = canvas.height, canvas.width_for(3), canvas.channels
    return decoded_by(functools.partial(decode_all, canvas), items, shape, threads)


def decode_all(canvas: Canvas, items: Sequence[Item]) -> list[Decoded]:
    """Neighbouring boxes of one photo share its decoding."""
    results = []
    with warnings.catch_warnings(action="ignore"):  # Pillow's, of odd tags and large pictures.
        for _, group in itertools.groupby(items, functools.partial(_decoding, canvas)):
            own = list(group)
            if own[0].problem:
                results += [Decoded(None, problem=own[0].problem)] * len(own)
                continue
            try:
                picture, size, digest = _opened(own[0], canvas)
            except (BadPicture, OSError) as error:
                results += [failure(error)] * len(own)
            else:
                results += [_cropped(picture, size, item, canvas, digest) for item in own]
    return results


def _decoding(canvas: Canvas, item: Item) -> tuple[object, ...]:
    return item.name, item.problem, item.box and _reduction(item.box, canvas)


def _reduction(box: Sequence[float], canvas: Canvas) -> int:
    """A JPEG decodes several times faster at a half, a quarter or an eighth of its size."""
    spare = min((box[3] - box[1]) / canvas.height, (box[2] - box[0]) / (canvas.width or 1)) / 2
    return next((factor for factor in (8, 4, 2) if factor <= spare), 1)


def _opened(item: Item, canvas: Canvas) -> tuple[Image.Image, tuple[int, int], int]:
    """The upright picture, perhaps reduced; its full size; and its digest."""
    if (pixels := item.pixels) is not None:
        picture = flattened(as_picture(pixels), canvas.channels)
        return picture, picture.size, digest_of(io.BytesIO(pixels.tobytes()))
    with open(item.file, "rb") as stream:
        picture = open_picture(stream)
        height, width = upright_shape(picture)
        factor = _reduction(item.box or (0, 0, width, height), canvas)
        picture.draft(None, (max(picture.width // factor, 1), max(picture.height // factor, 1)))
        upright = flattened(picture, canvas.channels, canvas.bit_depth)
        return upright, (width, height), digest_of(stream)


def _cropped(
    picture: Image.Image, size: tuple[int, int], item: Item, canvas: Canvas, digest: int
) -> Decoded:
    box = np.clip(item.box or (0, 0, *size), 0, size * 2)
    across, down = box[2:] - box[:2]
    if min(across, down) < 1:
        return Decoded(None, problem=f"its box lies outside its {size[0]} x {size[1]} pixels")
    if across > MAX_ASPECT * down and not canvas.width:
        return Decoded(None, problem=f"more than {MAX_ASPECT} times as wide as high; cut it up")
    reduced = np.minimum(box * (picture.size * 2) / (size * 2), picture.size * 2)
    pixels = canvas.fitted(picture, canvas.width_for(across / down), tuple(reduced.tolist()))
    return Decoded(pixels, digest, box=tuple(box.tolist()))
