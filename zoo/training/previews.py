"""Pictures that a task saves at each evaluation, so that the report can show it learning."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from zoo.files import atomic_writer
from zoo.training.findings import Picture
from zoo.training.run_folder import PREVIEWS
from zoo.training.task import Moment

_SHOWN = 8


def save_preview(moment: Moment, image: Any) -> None:
    """``image`` is one of Pillow's."""
    with atomic_writer(moment.folder / PREVIEWS.format(f"{moment.step:09}")) as stream:
        image.save(stream, "PNG")


def previews(folder: Path) -> list[Picture]:
    """Some from the first to the last, closer together early on, when more changes."""
    files = sorted(folder.glob(PREVIEWS.format("[0-9]" * 9)))
    if len(files) > _SHOWN:
        places = np.arange(_SHOWN) + np.linspace(0, 1, _SHOWN) ** 2 * (len(files) - _SHOWN)
        files = [files[round(place)] for place in places]
    return [
        Picture(file.read_bytes(), "image/png", [f"step {int(file.stem[-9:]):,}"]) for file in files
    ]
