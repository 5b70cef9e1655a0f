"""The image reader of every family: check each picture once, and serve any of them afterwards."""

from __future__ import annotations

import collections
import functools
import hashlib
import io
import itertools
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zoo.console import counted, listed, warn
from zoo.datasets.image_files import list_images
from zoo.datasets.image_items import Item
from zoo.datasets.image_lists import ListOptions
from zoo.datasets.pictures import (
    BadPicture,
    Frame,
    Pixels,
    as_picture,
    is_grey,
    open_picture,
    read_picture,
    to_pixels,
    upright_shape,
)
from zoo.datasets.workers import map_in_workers
from zoo.errors import InputError
from zoo.progress import Progress

__all__ = [
    "Decoded",
    "Frame",
    "Images",
    "Item",
    "ListOptions",
    "decode",
    "decoded",
    "list_images",
    "survey",
]

MAX_BYTES_IN_MEMORY = 1 << 30
_BYTES_A_CHUNK = 2 << 20
_MOST_IN_A_CHUNK = 128
_SECONDS_BEFORE_WORKERS = 1.0
_MOST_WORKERS = 8
_SURVEYED = 200
_DARK = 17  # The most that 12 bits in 16 can reach.


class Decoded(NamedTuple):
    """``pixels`` (H, W, C) and 64 bits of a hash of the stored bytes, or else a ``problem``.

    ``box`` says what part of the upright picture they show, where the reader keeps track of it.
    """

    pixels: Pixels | None
    digest: int = 0
    problem: str = ""
    box: tuple[float, ...] = ()


class Images:
    """The readable ones among some pictures, in one frame. The others are named in a warning.

    The first ``MAX_BYTES_IN_MEMORY`` of pixels are kept. The rest are decoded again when taken.

    Attributes:
        items: The readable ones.
        places: Where each stood among those given.
        digests: Equal for copies of one file.
    """

    def __init__(
        self, items: Sequence[Item], frame: Frame, *, threads: int = 1, strict: bool = False
    ) -> None:
        self.frame = frame
        room = MAX_BYTES_IN_MEMORY // int(np.prod(frame.shape))
        self._kept = np.empty((min(len(items), room), *frame.shape), np.uint8)
        places: list[int] = []
        digests, skipped, is_dark = [], [], True
        with Progress("reading", "pictures", len(items)) as progress:
            for place, (pixels, digest, problem, _) in enumerate(decoded(items, frame, threads)):
                if pixels is None:
                    if strict:
                        raise InputError(f"{items[place].name}: {problem}.")
                    skipped.append((items[place].name, problem))
                    continue
                if len(places) < room:
                    self._kept[len(places)] = pixels
                is_dark = is_dark and pixels.max() < _DARK
                places.append(place)
                digests.append(digest)
                progress.update(place + 1)
        self.items = [items[place] for place in places]
        self.places = np.array(places, np.int64)
        self.digests = np.array(digests, np.int64)
        if skipped and not places:
            raise InputError(f"No picture can be read.{by_reason(skipped)}")
        if skipped:
            warn(f"Skipped {len(skipped):,} of {len(items):,} pictures.{by_reason(skipped)}")
        if places and is_dark:
            warn("Every picture is nearly black. If they use 12 of 16 bits, give --bit-depth 12.")

    def __len__(self) -> int:
        return len(self.items)

    @property
    def fit_in_memory(self) -> bool:
        return len(self) <= len(self._kept)

    def take(self, rows: NDArray[np.integer]) -> Pixels:
        """(len(rows), H, W, C)."""
        is_kept = rows < len(self._kept)
        if is_kept.all():
            return self._kept[rows]
        batch = np.empty((len(rows), *self.frame.shape), np.uint8)
        batch[is_kept] = self._kept[rows[is_kept]]
        for at in np.flatnonzero(~is_kept):
            item, again = self.items[rows[at]], decode(self.items[rows[at]], self.frame)
            if again.pixels is None or again.digest != self.digests[rows[at]]:
                raise InputError(f"{item.name} has changed since it was checked. Put it back.")
            batch[at] = again.pixels
        return batch

    def content_hash(self, rows: Iterable[int], labels: bool = True) -> str:
        """SHA-256 of those pictures' contents, labels, parts and groups, wherever the files lie."""
        whole = hashlib.sha256()
        for row in rows:
            item = self.items[row]
            facts = int(self.digests[row]), labels and item.label, item.part, item.group
            whole.update(ascii(facts).encode())
        return whole.hexdigest()

    def content_hashes(self, spans: Mapping[str, range]) -> dict[str, str]:
        """Of the readable pictures in each range of those given."""
        return {
            name: self.content_hash(range(*self.places.searchsorted([own.start, own.stop])))
            for name, own in spans.items()
        }


def decoded(items: Sequence[Item], frame: Frame, threads: int = 1) -> Iterator[Decoded]:
    return decoded_by(functools.partial(_decode_all, frame), items, frame.shape, threads)


def decoded_by(
    work: Callable[[Sequence[Item]], list[Decoded]],
    items: Sequence[Item],
    usual_shape: Sequence[int],
    threads: int,
) -> Iterator[Decoded]:
    """Each picture in turn, with flat memory. Worker processes take over a long job."""
    size = min(max(_BYTES_A_CHUNK // int(np.prod(usual_shape)), 1), _MOST_IN_A_CHUNK)
    chunks = (items[start : start + size] for start in range(0, len(items), size))
    spent = 0.0
    for chunk in chunks:
        began = time.monotonic()
        results = work(chunk)
        spent += (time.monotonic() - began) * (chunk[0].pixels is None)
        yield from results
        if threads > 1 and spent > _SECONDS_BEFORE_WORKERS:
            break
    workers = min(threads, _MOST_WORKERS)
    yield from itertools.chain.from_iterable(map_in_workers(work, chunks, workers, _find_culprit))


def decode(item: Item, frame: Frame) -> Decoded:
    if item.problem:
        return Decoded(None, problem=item.problem)
    if item.pixels is not None:
        return Decoded(fit_array(item.pixels, frame), digest_of(io.BytesIO(item.pixels.tobytes())))
    try:
        with open(item.file, "rb") as stream:
            return Decoded(read_picture(stream, frame), digest_of(stream))
    except (BadPicture, OSError) as error:
        return failure(error)


def failure(error: BadPicture | OSError) -> Decoded:
    reason = (error.strerror or "cannot be read").lower() if isinstance(error, OSError) else error
    return Decoded(None, problem=str(reason))


def digest_of(stream: BinaryIO) -> int:
    stream.seek(0)
    digest = hashlib.sha256()
    while block := stream.read(1 << 16):
        digest.update(block)
    return int.from_bytes(digest.digest()[:8], "little", signed=True)


def fit_array(pixels: Pixels, frame: Frame) -> Pixels:
    """From (H, W, C), with 1 to 4 channels."""
    if pixels.shape == frame.shape and frame.crop_share == 1:
        return pixels
    return to_pixels(as_picture(pixels), frame)


def survey(items: Sequence[Item]) -> list[tuple[int, int, int]]:
    """The upright height, width and channels (1 or 3) of up to 200 pictures, evenly spread."""
    shapes = []
    with warnings.catch_warnings(action="ignore"):
        for item in items[:: -(-len(items) // _SURVEYED) or 1]:
            if item.pixels is not None:
                height, width, channels = item.pixels.shape
                shapes.append((height, width, 1 if channels < 3 else 3))
            elif not item.problem:
                try:
                    with open(item.file, "rb") as stream:
                        picture = open_picture(stream)
                        shapes.append((*upright_shape(picture), 1 if is_grey(picture) else 3))
                except (BadPicture, OSError):
                    continue
    return shapes


def _decode_all(frame: Frame, items: Sequence[Item]) -> list[Decoded]:
    with warnings.catch_warnings(action="ignore"):  # Pillow's, of odd tags and large pictures.
        return [decode(item, frame) for item in items]


def _find_culprit(
    items: Sequence[Item], run: Callable[[Sequence[Item]], list[Decoded]]
) -> list[Decoded]:
    if len(items) == 1:
        return [Decoded(None, problem="it crashed the decoder")]
    return [result for item in items for result in run([item])]


def by_reason(skipped: Sequence[tuple[str, str]]) -> str:
    """A line for each problem, with the names of the pictures that have it."""
    names = collections.defaultdict(list)
    for name, problem in skipped:
        names[problem].append(name)
    lines = [f"\n  {listed(names[problem], 5)}: {problem}" for problem in list(names)[:10]]
    if unnamed := sum(map(len, list(names.values())[10:])):
        lines.append(f"\n  and {counted(unnamed, 'other')}")
    return "".join(lines)
