"""``zoo import``."""

from __future__ import annotations

import os
from pathlib import Path

from zoo import catalog, settings
from zoo.cli.flags import Parser
from zoo.console import notice
from zoo.errors import InputError
from zoo.installation import check_installation


def run(arguments: list[str]) -> int:
    parser = Parser(
        "import",
        "SOURCE... [--out PATH] [flags]",
        "Turn Open-Unmix's weights, or a GGNN of Chainer Chemistry, into a checkpoint. It needs "
        "neither library, and runs no code that is in the files.",
        "zoo import open-unmix --out mine.safetensors",
    )
    parser.add_argument(
        "sources",
        metavar="SOURCE",
        nargs="+",
        help="a model folder, a .pth file for each stem, or an NPZ file",
    )
    parser.add_argument(
        "--out", "-o", metavar="PATH", help="the checkpoint (default: the source's name, here)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace it if it is there")
    for _, options in catalog.IMPORTERS.values():
        parser.add_settings(catalog.resolve(options))
    given = parser.given(arguments)
    sources = [Path(os.path.expanduser(source)) for source in given.pop("sources")]
    out = Path(os.path.expanduser(given.pop("out", f"{sources[0].resolve().stem}.safetensors")))
    if out.is_dir() or (not given.pop("overwrite", False) and out.exists()):
        mend = "Name a file in it" if out.is_dir() else "Add --overwrite, or choose another --out"
        raise InputError(f"{out} is there already. {mend}.")
    check_installation()
    from zoo.datasets.npz_weights import is_npz

    kind = "NPZ" if is_npz(sources[0]) else "PyTorch"
    convert, owner = map(catalog.resolve, catalog.IMPORTERS[kind])
    if unused := given.keys() - settings.describe(owner).keys():
        raise InputError(f"{settings.flag(min(unused))} does not apply to {kind} files.")
    convert(sources, settings.build(owner, given)).write(out)
    notice(f"Wrote {out}")
    return 0
