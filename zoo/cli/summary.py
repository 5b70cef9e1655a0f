"""``zoo summary``."""

from __future__ import annotations

from dataclasses import dataclass

from zoo import catalog, settings
from zoo.cli.checkpoint_commands import CHECKPOINT_HELP, open_with_flags
from zoo.cli.flags import Parser
from zoo.settings import setting


@dataclass(frozen=True, kw_only=True)
class Options:
    batch_size: int | None = setting(
        None, "examples at once (default: as in training)", "input", least=1, aliases=("-b",)
    )
    length: int = setting(32, "tokens, frames or atoms, where that can vary", "input", least=2)


def run(arguments: list[str]) -> int:
    parser = Parser(
        "summary",
        "CHECKPOINT [--batch-size N] [--length N]",
        "List each layer's output shape, its parameters, and the bytes that it saves for the "
        "backward pass. For a network not yet trained, train it with --steps 1.",
        "zoo summary runs/mine",
    )
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help=CHECKPOINT_HELP)
    parser.add_settings(Options)
    model, given = open_with_flags(parser, arguments, lambda entry: catalog.NO_OPTIONS)
    from zoo.tools.memory.ledger import summary

    chosen = settings.build(Options, given)
    example = model.example(chosen.batch_size or model.config.batch_size, chosen.length)
    with model.inference():
        print(summary(model.link, lambda: example.run(**example.arguments(model.device))))
    return 0
