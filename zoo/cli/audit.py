"""``zoo audit``."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from zoo.cli.checkpoint_commands import CHECKPOINT_HELP, MORE_FLAGS, open_with_flags, take_settings
from zoo.cli.flags import Parser
from zoo.settings import setting


@dataclass(frozen=True, kw_only=True)
class Options:
    data: Path | None = setting(None, "labelled data (default: the run's own)", "auditing")
    by: Literal["influence", "representer", "loss"] = setting("influence", "the method", "auditing")
    out: Path = setting(Path("audit"), "a new folder", "auditing", aliases=("-o",), metavar="DIR")


def run(arguments: list[str]) -> int:
    parser = Parser(
        "audit",
        "CHECKPOINT [--data PATH] [--by METHOD] [--out DIR] [flags]",
        f"Rank the rows that are most likely to be mislabelled. {MORE_FLAGS}",
        "zoo audit runs/mine --out suspects",
    )
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help=CHECKPOINT_HELP)
    parser.add_settings(Options)
    model, given = open_with_flags(parser, arguments, lambda entry: entry.audit_options)
    from zoo.tools.audit import write_audit
    from zoo.tools.explanations import check_folder
    from zoo.tools.rows import known_rows

    chosen = take_settings(Options, given)
    model.check_suits("zoo audit", "labelled_rows")
    check_folder(chosen.out, [path for path in (chosen.data or model.config.data,) if path])
    write_audit(known_rows(model, chosen.data, given), chosen.by, chosen.out)
    return 0
