"""Random texts that match a regular expression."""

from __future__ import annotations

import importlib
import re
import string
from random import Random
from typing import Any

from zoo.datasets.alphabet import MAX_CHARACTERS
from zoo.errors import InputError

MAX_LENGTH = 200
_OPEN_ENDED = 5  # How many more times than it must a part under * or + may come.
_PRINTABLE = string.digits + string.ascii_letters + string.punctuation
_CATEGORIES = {
    "CATEGORY_DIGIT": string.digits,
    "CATEGORY_WORD": string.digits + string.ascii_letters,
    "CATEGORY_SPACE": " ",
}

# A choice of characters; a row of parts; or a choice of rows, with how often it is made.
Node = str | list["Node"] | tuple[list["Node"], int, int]


class Pattern:
    """Literals, classes, groups, ``|`` and counts. ``characters`` are all that can come."""

    def __init__(self, pattern: str) -> None:
        self.characters: set[str] = set()
        try:
            self._tree = self._row(importlib.import_module("re._parser").parse(pattern))
            self.longest = _longest(self._tree)
            if not 0 < self.longest <= MAX_LENGTH:
                raise ValueError(f"its texts must have from 1 to {MAX_LENGTH} characters")
        except (re.error, ValueError, OverflowError, RecursionError) as error:
            raise InputError(
                f"--pattern {pattern!r:.80} cannot be used: {error}. Write, say, "
                "'[A-Z]{2}-[0-9]{3,5}'."
            ) from None

    def draw(self, rng: Random) -> str:
        return _drawn(self._tree, rng)

    def _row(self, parsed: Any) -> list[Node]:
        return [self._node(str(kind), value) for kind, value in parsed if str(kind) != "AT"]

    def _node(self, kind: str, value: Any) -> Node:
        if kind == "SUBPATTERN":
            return self._row(value[-1])
        if kind == "BRANCH":
            return [self._row(branch) for branch in value[1]], 1, 1
        if kind.endswith("_REPEAT"):
            least, most, part = value
            return [self._row(part)], least, least + _OPEN_ENDED if most >= 2**31 - 1 else most
        choices = "".join(sorted(_members(kind, value)))
        if not choices.isprintable() or not choices:
            raise ValueError("it asks for characters that cannot be seen")
        self.characters.update(choices)
        return choices


def _members(kind: str, value: Any) -> set[str]:
    if kind == "IN":
        inner = [_members(str(each), own) for each, own in value if str(each) != "NEGATE"]
        named = set[str]().union(*inner)
        return set(_PRINTABLE) - named if str(value[0][0]) == "NEGATE" else named
    if kind == "RANGE" and value[1] - value[0] < MAX_CHARACTERS:
        return set(filter(str.isprintable, map(chr, range(value[0], value[1] + 1))))
    if kind == "CATEGORY" and str(value) in _CATEGORIES:
        return set(_CATEGORIES[str(value)])
    if kind == "LITERAL":
        return {chr(value)}
    if kind in ("ANY", "NOT_LITERAL"):
        return set(_PRINTABLE) - {chr(value or 0)}
    raise ValueError("only characters, classes, groups, | and counts are understood")


def _longest(node: Node) -> int:
    if isinstance(node, tuple):
        return node[2] * max(*map(_longest, node[0]), 1)
    return 1 if isinstance(node, str) else sum(map(_longest, node))


def _drawn(node: Node, rng: Random) -> str:
    if isinstance(node, tuple):
        return "".join(_drawn(rng.choice(node[0]), rng) for _ in range(rng.randint(*node[1:])))
    return rng.choice(node) if isinstance(node, str) else "".join(_drawn(n, rng) for n in node)
