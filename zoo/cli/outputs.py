"""What the commands that make one file from a checkpoint share."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from zoo import checkpoint
from zoo.cli.flags import Parser
from zoo.errors import InputError


def add_output(parser: Parser, default: str) -> None:
    parser.add_argument("--out", "-o", metavar="PATH", help=f"the new file (default: {default})")
    parser.add_argument("--overwrite", action="store_true", help="replace it if it is there")


def output_path(given: dict[str, Any], source: Path | None, ending: str) -> Path:
    """Takes ``out`` and ``overwrite`` from the flags. The default is the source's name, here."""
    assert source
    is_in_run = source.name in (checkpoint.BEST, checkpoint.LAST)
    name = source.resolve().parent.name if is_in_run else source.resolve().stem
    out = Path(os.path.expanduser(given.pop("out", name + ending)))
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file in it, such as {out / (name + ending)}.")
    if out.exists() and out.samefile(source):
        raise InputError(f"--out {out} is the input, which is never changed. Choose another name.")
    if not given.pop("overwrite", False) and out.exists():
        raise InputError(f"{out} is there already. Add --overwrite, or choose another --out.")
    return out
