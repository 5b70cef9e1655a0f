"""``zoo import``."""

from __future__ import annotations

import os
from pathlib import Path

from zoo import catalog, settings
from zoo.cli.flags import Parser
from zoo.cli.outputs import add_output, output_path
from zoo.console import listed, notice
from zoo.errors import InputError
from zoo.installation import check_installation


def run(arguments: list[str]) -> int:
    parser = Parser(
        "import",
        "SOURCE... [--out PATH] [flags]",
        "Turn Open-Unmix's weights, a GGNN of Chainer Chemistry, or a model of Chainer's PTB or "
        "DCGAN example into a checkpoint. It runs no code that is in the files.",
        "zoo import open-unmix --out mine.safetensors",
    )
    parser.add_argument(
        "sources",
        metavar="SOURCE",
        nargs="+",
        help="a model folder, a .pth file for each stem, or an NPZ file",
    )
    add_output(parser, "the source's name, here")
    for _, options in catalog.IMPORTERS.values():
        parser.add_settings(catalog.resolve(options))
    given = parser.given(arguments)
    sources = [Path(os.path.expanduser(source)) for source in given.pop("sources")]
    out = output_path(given, sources[0], ".safetensors")
    check_installation()
    kind = _kind_of(sources)
    convert, owner = map(catalog.resolve, catalog.IMPORTERS[kind])
    if unused := given.keys() - settings.describe(owner).keys():
        raise InputError(f"{settings.flag(min(unused))} does not apply to the files of {kind}.")
    convert(sources, settings.build(owner, given)).write(out)
    notice(f"Wrote {out}")
    return 0


def _kind_of(sources: list[Path]) -> str:
    from zoo.datasets.npz_weights import is_npz, read_weights

    if not is_npz(sources[0]):
        return "PyTorch"
    if sources[1:]:
        raise InputError("Give one NPZ file at a time.")
    names = read_weights(sources[0]).keys()
    for ending, kind in catalog.NPZ_KINDS.items():
        if any(name.endswith(ending) for name in names):
            return kind
    raise InputError(
        f"{sources[0]} is no model that we know: it holds {listed(names, 5)}. We read the NPZ "
        f"files of {', '.join(catalog.NPZ_KINDS.values())} (of a GAN, its generator)."
    )
