"""Generated pictures as files: one by one, on a contact sheet, and as an animation."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from zoo.console import counted, notice
from zoo.datasets.pictures import Pixels, as_picture
from zoo.errors import InputError
from zoo.files import atomic_writer, write_failure
from zoo.models.gan.config import SeedOptions
from zoo.progress import Progress

MOST_ON_A_SHEET, MOST_IN_AN_ANIMATION = 1024, 32
_FRAMES_BETWEEN, _MILLISECONDS = 15, 60
_GAP, _LEAST_SIDE = 2, 256
_UNSAFE = re.compile(r"[^\w.-]+")


def contact_sheet(pictures: Sequence[Pixels] | Pixels, columns: int | None = None) -> Image.Image:
    columns = columns or math.ceil(math.sqrt(len(pictures)))
    down, across = (side + _GAP for side in pictures[0].shape[:2])
    size = columns * across - _GAP, -(-len(pictures) // columns) * down - _GAP
    sheet = Image.new(as_picture(pictures[0]).mode, size, "white")
    for number, pixels in enumerate(pictures):
        sheet.paste(as_picture(pixels), (number % columns * across, number // columns * down))
    return sheet


def enlarged(picture: Image.Image, side: int = 2 * _LEAST_SIDE) -> Image.Image:
    """By a whole factor, so that a viewer does not blur it."""
    factor = max(side // max(picture.size), 1)
    return picture.resize(
        (picture.width * factor, picture.height * factor), Image.Resampling.NEAREST
    )


def write_pictures(
    out: str | os.PathLike[str] | None, chosen: SeedOptions,
    pictures: Iterable[tuple[str, Pixels]], between: Callable[[int, int, np.ndarray], Any],
) -> None:  # fmt: skip
    """``pictures`` has each seed's class and pixels. ``between`` gives an animation's frames."""
    folder = Path(os.path.expanduser(out or "samples"))
    if folder.is_file() or folder.suffix.lower() in (".png", ".gif", ".jpg"):
        raise InputError(f"--out {folder} must be a folder, as each picture gets a file in it.")
    if chosen.gif and not 1 < chosen.count <= MOST_IN_AN_ANIMATION:
        raise InputError(
            f"--gif goes through 2 to {MOST_IN_AN_ANIMATION} pictures. Change --count."
        )
    if chosen.sheet and chosen.count > MOST_ON_A_SHEET:
        raise InputError(f"--sheet holds up to {MOST_ON_A_SHEET:,} pictures. Lower --count.")
    kept = []
    with Progress("made", "pictures", chosen.count) as progress:
        for done, (name, pixels) in enumerate(pictures):
            ending = f"-{_UNSAFE.sub('_', name)[:40]}" if name else ""
            _save(as_picture(pixels), folder / f"seed{chosen.seed + done:05}{ending}.png")
            kept += [pixels] * chosen.sheet
            progress.update(done + 1)
    if chosen.sheet:
        _save(contact_sheet(kept), folder / "sheet.png")
    if chosen.gif:
        seeds, shares = (
            range(chosen.seed, chosen.seed + chosen.count),
            np.arange(_FRAMES_BETWEEN) / _FRAMES_BETWEEN,
        )
        pairs = zip(seeds, [*seeds[1:], seeds[0]], strict=True)
        first, *rest = (
            enlarged(as_picture(own), _LEAST_SIDE)
            for pair in pairs
            for own in between(*pair, shares)
        )
        with atomic_writer(folder / "interpolation.gif") as stream:
            first.save(
                stream, "GIF", save_all=True, append_images=rest, duration=_MILLISECONDS, loop=0
            )
    notice(f"Wrote {counted(chosen.count, 'picture')} into {folder}")


def blended(one: np.ndarray, other: np.ndarray, share: float) -> np.ndarray:
    """Of two independent noises, with their own spread all the way."""
    return one * math.cos(share * math.pi / 2) + other * math.sin(share * math.pi / 2)


def _save(picture: Image.Image, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.save(path)
    except OSError as error:
        raise write_failure(path, error) from error
