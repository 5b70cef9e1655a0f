"""Telling the user which rows were not used, and why."""

from __future__ import annotations

from pathlib import Path

from zoo.console import counted, listed, warn
from zoo.errors import InputError

_MOST_LISTED = 12


def list_skipped(skipped: list[tuple[int, str]]) -> str:
    """A few lines, each with a reason and where it applies."""
    lines_by_reason: dict[str, list[int]] = {}
    for line, reason in sorted(skipped):
        lines_by_reason.setdefault(reason, []).append(line)
    entries = list(lines_by_reason.items())
    if rest := sorted(line for _, lines in entries[_MOST_LISTED:] for line in lines):
        entries[_MOST_LISTED:] = [("other reasons", rest)]
    return "".join(
        f"\n  {'lines' if lines[1:] else 'line'} {listed(lines)}: {reason}"
        for reason, lines in entries
    )


def check_skipped(
    path: Path, skipped: list[tuple[int, str]], usable: int, strict: bool, mend: str
) -> None:
    """``mend`` is the advice for a file with no usable row."""
    if not usable:
        raise InputError(f"{path}: no row is usable.{list_skipped(skipped)}\n{mend}")
    if strict and skipped:
        raise InputError(
            f"{path}: {counted(len(skipped), 'row')} cannot be used.{list_skipped(skipped)}\n"
            "Correct or remove them, or leave out --strict to skip them."
        )


def warn_of_skipped(path: Path, skipped: list[tuple[int, str]]) -> None:
    if skipped:
        warn(f"{path}: skipped {counted(len(skipped), 'row')}.{list_skipped(skipped)}")
