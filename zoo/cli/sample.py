"""``zoo sample``."""

from __future__ import annotations

from zoo import catalog
from zoo.cli.checkpoint_commands import CHECKPOINT_HELP, MORE_FLAGS, open_with_flags
from zoo.cli.flags import Parser
from zoo.errors import InputError


def run(arguments: list[str]) -> int:
    parser = Parser(
        "sample",
        "CHECKPOINT [--count N] [--seed N] [--out PATH] [flags]",
        f"Generate with a checkpoint. {MORE_FLAGS}",
        'zoo sample shakespeare --prompt "ROMEO:" --temperature 0.8',
    )
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help=CHECKPOINT_HELP)
    parser.add_argument(
        "--out",
        "-o",
        metavar="PATH",
        help="a file for text (default: standard output); a folder for pictures (default: samples)",
    )
    predictor, given = open_with_flags(parser, arguments, _options_of)
    predictor.write_samples(**given)
    return 0


def _options_of(entry: catalog.Entry) -> str:
    if not catalog.resolve(entry.predictor).has("write_samples"):
        raise InputError("This model generates nothing. See `zoo predict`.")
    return entry.sample_options
