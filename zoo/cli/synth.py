"""``zoo synth``."""

from __future__ import annotations

import os
from pathlib import Path

from zoo import catalog, settings
from zoo.cli.flags import Parser
from zoo.installation import check_installation


def run(arguments: list[str]) -> int:
    parser = Parser(
        "synth",
        "--out DIR [--count N] [--words PATH] [--pattern REGEX] [flags]",
        "Draw pictures of text into a new folder, with a labels.tsv that `zoo train` reads. "
        "Training can draw the same as it runs, with the same flags.",
        "zoo synth --out plates --count 500 --pattern '[A-Z]{2}-[0-9]{4}'",
    )
    parser.add_argument("--out", "-o", metavar="DIR", required=True, help="a new or empty folder")
    owner = catalog.resolve(catalog.SYNTH_OPTIONS)
    parser.add_settings(owner)
    given = parser.given(arguments)
    out = Path(os.path.expanduser(given.pop("out")))
    options = settings.build(owner, given)
    check_installation()
    catalog.resolve(catalog.SYNTHESISER)(out, options)
    return 0
