"""``zoo explain``."""

from __future__ import annotations

from zoo import catalog
from zoo.cli.checkpoint_commands import CHECKPOINT_HELP, MORE_FLAGS, open_with_flags
from zoo.cli.flags import Parser


def run(arguments: list[str]) -> int:
    parser = Parser(
        "explain",
        "CHECKPOINT INPUT... [--by METHOD] [--out DIR] [flags]",
        f"Show which atoms, pixels or training rows each prediction is owed to. {MORE_FLAGS}",
        "zoo explain solubility library.smi --out why",
    )
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help=CHECKPOINT_HELP)
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help="the files to read")
    parser.add_argument("--out", "-o", metavar="DIR", help="a new folder (default: explained)")
    predictor, given = open_with_flags(parser, arguments, _options_of)
    predictor.explain_files(**{"out": "explained"} | given)
    return 0


def _options_of(entry: catalog.Entry) -> str:
    """A model that cannot explain still takes the usual flags, so that it gets to say so."""
    has_own = entry.explain_options != catalog.NO_OPTIONS
    return entry.explain_options if has_own else "zoo.config:AttributionOptions"
