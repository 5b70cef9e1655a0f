"""Flags from config dataclasses. Only those that the user gave are returned."""

from __future__ import annotations

import argparse
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from zoo import settings
from zoo.config import DATA, MODEL
from zoo.errors import InputError
from zoo.settings import Setting

_METAVARS = {int: "N", float: "X", Path: "PATH"}


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, usage: str, description: str, example: str) -> None:
        super().__init__(
            prog=f"zoo {command}",
            usage=f"%(prog)s {usage}",
            description=textwrap.fill(description, 88),
            epilog=f"example:\n  {example}",
            formatter_class=_Formatter,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,  # An abbreviation would break when a later release adds a flag.
        )

    def add_settings(self, owner: type, unlisted: Sequence[str] = ()) -> None:
        described = settings.describe(owner).values()
        titles = dict.fromkeys(each.about.group for each in described)
        order = {DATA: 0, MODEL: 1, "machine": 3}
        groups = {
            title: self.add_argument_group(title)
            for title in sorted(titles, key=lambda t: order.get(t, 2))
        }
        for each in described:
            hidden: dict[str, Any] = {"help": argparse.SUPPRESS} if each.name in unlisted else {}
            groups[each.about.group].add_argument(
                each.flag, *each.about.aliases, dest=each.name, **_keywords(each) | hidden
            )
            if each.default is False:  # A preset, a file or a resumed run may have turned it on.
                off = settings.flag(f"no_{each.name}")
                self.add_argument(off, dest=each.name, action="store_false", help=argparse.SUPPRESS)

    def given(self, arguments: Sequence[str]) -> dict[str, Any]:
        # Chainer's examples spell flags with underscores too.
        spelled = [_hyphenated(word) if word.startswith("--") else word for word in arguments]
        values, unknown = self.parse_known_intermixed_args(spelled)
        if unknown:
            word = unknown[0].partition("=")[0]
            if not word.startswith("-"):
                self.error(f"{word!r} belongs to no flag")
            known = [flag for action in self._actions for flag in action.option_strings]
            self.error(f"There is no flag {word}.{settings.suggestion(word, known)}")
        return vars(values)

    def error(self, message: str) -> NoReturn:
        stop = "" if message.endswith((".", "?")) else "."
        raise InputError(f"{message}{stop} See `{self.prog} --help`.")


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=32)

    def _format_action_invocation(self, action: argparse.Action) -> str:
        """Name the value once, not after each alias."""
        if not action.option_strings or action.nargs == 0:
            return super()._format_action_invocation(action)
        value = f"{action.metavar}..." if action.nargs == "+" else action.metavar
        return f"{', '.join(action.option_strings)} {value}"


def _keywords(each: Setting) -> dict[str, Any]:
    text = each.about.help.replace("%", "%%")
    if each.default not in (None, (), ""):  # A model's own default replaces the one described.
        text = re.sub(r" ?\(default: [^)]*\)", "", text)
    if each.kind is bool:
        action = argparse.BooleanOptionalAction if each.default is not False else "store_true"
        return {"action": action, "help": text + " (default: on)" * (each.default is True)}
    if each.default not in (None, (), ""):
        values = each.default if each.many else [each.default]
        text += (
            f" (default: {' '.join(f'{v:g}' if isinstance(v, float) else str(v) for v in values)})"
        )
    metavar = (
        "|".join(each.choices) or each.about.metavar or _METAVARS.get(each.kind, each.name.upper())
    )
    return {"help": text, "metavar": metavar, "nargs": "+" if each.many else None}


def _hyphenated(word: str) -> str:
    name, equals, value = word.partition("=")
    return name.replace("_", "-") + equals + value
