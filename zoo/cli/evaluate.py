"""``zoo evaluate``."""

from __future__ import annotations

import json

from zoo.cli.checkpoint_commands import CHECKPOINT_HELP, MORE_FLAGS, open_with_flags
from zoo.cli.flags import Parser
from zoo.cli.scores import print_scores
from zoo.scores import finite_scores


def run(arguments: list[str]) -> int:
    parser = Parser(
        "evaluate",
        "CHECKPOINT [--data PATH] [--json] [flags]",
        f"Score a checkpoint on data. {MORE_FLAGS}",
        "zoo evaluate runs/mine --data new.csv",
    )
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help=CHECKPOINT_HELP)
    parser.add_argument(
        "--data", metavar="PATH", help="score all of this (default: the run's own test part)"
    )
    parser.add_argument("--json", action="store_true", help="print one flat JSON object")
    predictor, given = open_with_flags(parser, arguments, lambda entry: entry.evaluate_options)
    as_json = given.pop("json", False)
    scores = finite_scores(predictor.evaluate(**given))
    if as_json:
        print(json.dumps(scores))
    else:
        print_scores(scores, "Scores" if "data" in given else "Test scores")
    return 0
