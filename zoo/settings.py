"""Settings, declared once as typed dataclass fields, for flags, TOML and Python alike."""

from __future__ import annotations

import dataclasses
import difflib
import functools
import math
import numbers
import os
import types
import typing
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from zoo.errors import InputError

Value = TypeVar("Value")
Settings = TypeVar("Settings")


@dataclasses.dataclass(frozen=True)
class About:
    """What a field's type does not say.

    Attributes:
        help: A sentence for ``--help``.
        group: The heading that it stands under.
        aliases: Other spellings of the flag.
        metavar: What ``--help`` calls its value.
        least, most: Inclusive limits. ``above`` and ``below`` are exclusive ones.
        role: ``structure`` shapes the network, so ``--init`` inherits it. ``free`` may change when
            a run is resumed. ``fixed`` is neither.
    """

    help: str = ""
    group: str = "other"
    aliases: tuple[str, ...] = ()
    metavar: str | None = None
    least: float | None = None
    most: float | None = None
    above: float | None = None
    below: float | None = None
    role: Literal["fixed", "free", "structure"] = "fixed"


def setting(default: Value, text: str, group: str, **about: Any) -> Value:
    """Declare a field; see :class:`About`. A subclass changes a default by plain assignment."""
    return dataclasses.field(default=default, metadata={"about": About(text, group, **about)})


def structure(default: Any, text: str, group: str, **about: Any) -> Any:
    """A setting that shapes the network."""
    return setting(default, text, group, role="structure", **about)


@dataclasses.dataclass(frozen=True)
class Setting:
    """One field, with its type taken apart: ``kind`` is the type of a single value."""

    name: str
    default: Any
    about: About
    kind: type
    choices: tuple[str, ...]
    many: bool
    optional: bool

    @property
    def flag(self) -> str:
        return flag(self.name)

    def check(self, value: Any) -> Any:
        """The value in this setting's type, from a flag's text or from a plain Python value."""
        if value is None and self.optional:
            return None
        if not self.many:
            return self._check_one(value)
        alone = isinstance(value, str) or not isinstance(value, Iterable)
        return tuple(self._check_one(item) for item in ([value] if alone else value))

    def _check_one(self, value: Any) -> Any:
        if self.choices:
            choice = str(value).lower()
            choice = "grey" if choice == "gray" and "grey" in self.choices else choice
            if choice not in self.choices:
                raise self._refusal(f"one of {', '.join(self.choices)}", value)
            return choice
        if self.kind is bool:
            if not isinstance(value, bool):
                raise self._refusal("true or false", value)
            return value
        if self.kind is Path:
            if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
                raise self._refusal("a path", value)
            return Path(os.path.expanduser(value))
        if isinstance(value, bool) or not isinstance(value, str | numbers.Real | os.PathLike):
            raise self._refusal("text" if self.kind is str else "a number", value)
        return str(value) if self.kind is str else self._check_number(value)

    def _check_number(self, value: Any) -> float:
        wanted = "a whole number" if self.kind is int else "a number"
        try:
            number = float(value)
        except (ValueError, TypeError, OverflowError):
            raise self._refusal(wanted, value) from None
        if not math.isfinite(number) or (self.kind is int and not number.is_integer()):
            raise self._refusal(wanted, value)
        about = self.about
        for words, limit, holds in (
            ("at least", about.least, number.__ge__),
            ("at most", about.most, number.__le__),
            ("above", about.above, number.__gt__),
            ("below", about.below, number.__lt__),
        ):
            if limit is not None and not holds(limit):
                raise self._refusal(f"{words} {limit:,}", value)
        return int(number) if self.kind is int else number

    def _refusal(self, wanted: str, value: Any) -> InputError:
        return InputError(f"{self.flag} must be {wanted}, not {value!r:.60}.")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@functools.cache
def describe(owner: type) -> dict[str, Setting]:
    """The settings of a config dataclass, by name."""
    hints = typing.get_type_hints(owner)
    abouts = {
        field.name: field.metadata["about"]
        for base in reversed(owner.__mro__)
        if dataclasses.is_dataclass(base)
        for field in dataclasses.fields(base)
        if "about" in field.metadata
    }
    settings = {}
    for field in dataclasses.fields(owner):
        hint = hints[field.name]
        optional = typing.get_origin(hint) in (typing.Union, types.UnionType)
        if optional:
            (hint,) = set(typing.get_args(hint)) - {type(None)}
        many = typing.get_origin(hint) is tuple
        if many:
            hint = typing.get_args(hint)[0]
        choices = typing.get_args(hint) if typing.get_origin(hint) is Literal else ()
        about = abouts.get(field.name, About())
        kind = str if choices else hint
        settings[field.name] = Setting(
            field.name, field.default, about, kind, choices, many, optional
        )
    return settings


def check(owner: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Each value in its setting's type. An unknown name is an error."""
    settings = describe(owner)
    checked = {}
    for given, value in values.items():
        name = given.replace("-", "_")
        if name not in settings:
            raise InputError(f"There is no setting {given!r}.{suggestion(name, settings)}")
        checked[name] = settings[name].check(value)
    return checked


def build(owner: type[Settings], values: Mapping[str, Any]) -> Settings:
    """These values, then those that they imply (see ``TrainConfig.implied``), then the defaults."""
    given = check(owner, values)
    implied = owner.implied(given) if hasattr(owner, "implied") else {}  # type: ignore[attr-defined]
    return owner(**check(owner, implied) | given)


def to_plain(config: Any) -> dict[str, Any]:
    """The settings as JSON values, with absolute paths."""

    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return [plain(item) for item in value]
        return os.path.abspath(value) if isinstance(value, Path) else value

    return {field.name: plain(getattr(config, field.name)) for field in dataclasses.fields(config)}


def suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""
