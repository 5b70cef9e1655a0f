"""``zoo train``."""

from __future__ import annotations

import contextlib
import io

import zoo
from zoo import catalog
from zoo.cli.flags import Parser
from zoo.cli.scores import print_scores
from zoo.config import TrainConfig
from zoo.errors import InputError, ZooError
from zoo.installation import check_installation
from zoo.launcher import launched_ranks


def run(arguments: list[str]) -> int:
    if launched_ranks() == 1:
        return _run(arguments)
    from zoo.training import mpi

    ranks = None
    try:  # The ranks join first, or the others would wait for ever for one with a bad flag.
        with mpi.joined() as ranks, contextlib.ExitStack() as stack:
            if ranks.rank:
                stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
            return _run(arguments)
    except (ZooError, OSError, KeyboardInterrupt) as error:
        if ranks and ranks.rank:  # Rank 0 has the same to say.
            return 2 if isinstance(error, InputError) else 1
        raise


def _run(arguments: list[str]) -> int:
    asks_for_help = bool({"-h", "--help"} & set(arguments))
    if not asks_for_help:
        check_installation()
    if not arguments or arguments[0].startswith("-"):
        models = catalog.models()
        example = f"zoo train {next(iter(models))} --data PATH"
        if not asks_for_help:
            raise InputError(
                f"Name a model first, as in `{example}`. The models are: {', '.join(models)}."
            )
        about = (
            f"Check your data, train a model and score it. The models are: {', '.join(models)}. "
            "These flags suit them all; `zoo train MODEL --help` adds its own, with its defaults."
        )
        _parser("train", "MODEL [flags]", about, example, TrainConfig).print_help()
        return 0
    model, *flags = arguments
    entry = catalog.find(model)
    example = f"zoo train {model} {entry.usage} --out runs/mine"
    parser = _parser(
        f"train {model}", "[flags]", f"{entry.summary}.", example, catalog.resolve(entry.config)
    )
    given = parser.given(flags)
    result = zoo.train(model, **given)
    if result.metrics.get("count") != 0:
        print_scores(result.metrics, "Test scores")
    return int(result.status == "interrupted")


def _parser(command: str, usage: str, about: str, example: str, owner: type[TrainConfig]) -> Parser:
    parser = Parser(command, usage, about, example)
    parser.add_argument("--config", metavar="FILE.toml", help="settings from a file; flags win")
    parser.add_settings(owner, owner.UNLISTED)
    return parser
