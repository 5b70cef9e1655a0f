"""``zoo explain``."""

from __future__ import annotations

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
    predictor, given = open_with_flags(parser, arguments, lambda entry: entry.explain_options)
    predictor.explain_files(**{"out": "explained"} | given)
    return 0
