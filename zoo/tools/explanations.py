"""What the families' ``zoo explain`` share."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from zoo.errors import InputError


def check_folder(out: Path, inputs: Sequence[Path]) -> None:
    """Stale pictures of an earlier run would be taken for this one's."""
    if any(out.resolve().is_relative_to(path.resolve()) for path in inputs):
        raise InputError(f"--out {out} lies among the inputs. Choose another folder.")
    if out.is_file() or (out.is_dir() and any(out.iterdir())):
        raise InputError(f"{out} is there already. Give --out a new or empty folder.")
