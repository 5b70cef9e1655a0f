"""``zoo compare``."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from zoo import checkpoint
from zoo.cli.checkpoint_commands import CHECKPOINT_HELP
from zoo.cli.flags import Parser
from zoo.console import printable, warn
from zoo.errors import InputError
from zoo.installation import check_installation
from zoo.scores import score_table, shown_score

_HEADINGS = {
    "run": "Run",
    "test": "Test scores",
    "validation": "Validation scores",
    "settings": "Settings that differ",
}
_WIDEST = 32


def run(arguments: list[str]) -> int:
    parser = Parser(
        "compare",
        "RUN... [--json]",
        "Set runs side by side: their scores, their cost, and the settings that differ.",
        "zoo compare runs/*",
    )
    parser.add_argument("runs", metavar="RUN", nargs="+", help=CHECKPOINT_HELP)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    given = parser.given(arguments)
    check_installation()
    saved = {name: checkpoint.read(name) for name in given["runs"]}
    if len({json.dumps(own.run.get("data_sha256")) for own in saved.values()}) > 1:
        warn("These were not all trained on the same data, so their scores may not compare.")
    elif len({json.dumps([own.config.get(name) for name in ("seed", "split", "split_sizes")])
              for own in saved.values()}) > 1:  # fmt: skip
        warn("Unless the data has its own split, another seed or split means other test rows.")
    found = {name: _facts(own) for name, own in saved.items()}
    differing = [
        key
        for key in dict.fromkeys(key for own in saved.values() for key in own.config)
        if len({repr(own.config[key]) for own in saved.values() if key in own.config}) > 1
    ]
    for name, own in saved.items():
        found[name]["settings"] = {key: own.config[key] for key in differing if key in own.config}
    if given.get("json"):
        print(json.dumps(found))
    else:
        _print_table(found)
    return 0


def _facts(saved: checkpoint.Checkpoint) -> dict[str, dict[str, Any]]:
    assert saved.path
    folder = saved.path.parent if saved.path.name in (checkpoint.BEST, checkpoint.LAST) else None
    last = _last_object(folder and folder / "log.jsonl", by_line=True)
    scores = folder / "metrics.json" if folder and saved.path.name == checkpoint.BEST else None
    run = {"model": saved.model, "weights": sum(own.size for own in saved.weights.values())}
    run |= {"step_kept": saved.run.get("step"), "steps": last.get("step")}
    return {
        "run": run | {"seconds": last.get("seconds")},
        "test": score_table(_last_object(scores))[0],
        "validation": score_table(saved.run.get("valid", {}))[0],
    }


def _last_object(path: Path | None, by_line: bool = False) -> dict[str, Any]:
    """A run that is not finished has no scores, and one that was killed may have half a line."""
    if path is None or not path.is_file():
        return {}
    text = path.read_text("utf-8-sig", "replace")
    whole = text.split("\n")[:-1] if by_line else [text]
    try:
        return {**json.loads(whole[-1])} if whole else {}
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"{path} is damaged. Remove it, or resume the run.") from None


def _print_table(found: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> None:
    rows: list[Sequence[str]] = [["", *map(printable, found)]]
    for section, heading in _HEADINGS.items():
        parts = [own[section] for own in found.values()]
        keys = dict.fromkeys(key for own in parts for key in own)
        rows += [[heading]] * bool(keys)
        rows += [
            [f"  {key}", *(_shown(own.get(key), section == "settings") for own in parts)]
            for key in keys
        ]
    widths = [max(len(row[at]) for row in rows if at < len(row)) for at in range(len(rows[0]))]
    for first, *cells in rows:
        rest = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=False))
        print("  ".join([first.ljust(widths[0]), *rest]).rstrip())


def _shown(value: Any, is_setting: bool) -> str:
    if value is None:
        return "-"
    if not is_setting and isinstance(value, int | float):
        return shown_score(value)
    text = printable(" ".join(map(str, value)) if isinstance(value, list) else str(value))
    return text if len(text) <= _WIDEST else f"...{text[3 - _WIDEST :]}"
