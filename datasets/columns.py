"""Column names: matching what a person typed, and making new ones that collide with none."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from zoo.console import listed
from zoo.errors import InputError


def fold(text: str) -> str:
    """The same for texts that differ only in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def words(name: str) -> list[str]:
    """``CompoundID`` and ``compound_id`` both give ``["compound", "id"]``."""
    return re.findall(r"[^\W_]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def name_key(name: str) -> str:
    return " ".join(words(name))


def find_column(columns: Sequence[str], name: str) -> int | None:
    """The column of exactly this name, or else the only one that is spelled much the same."""
    for spelling in (str.strip, fold, lambda text: re.sub("[ _]", "", fold(text))):
        wanted = spelling(name)
        matches = [index for index, column in enumerate(columns) if spelling(column) == wanted]
        if len(matches) == 1:
            return matches[0]
    return None


def require_column(path: Path, columns: Sequence[str], name: str, flag: str) -> int:
    index = find_column(columns, name)
    if index is not None:
        return index
    close = difflib.get_close_matches(name, columns, n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(
        f"{path} has no column {name!r}.{guess} Give {flag} one of: {quoted(columns, 30)}."
    )


def unique_names(taken: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """``wanted``, with ``_2``, ``_3``... added to each name that is in use, in any case."""
    last_number = dict.fromkeys(map(fold, taken), 1)
    names = []
    for stem in wanted:
        name, key = stem, fold(stem)
        while fold(name) in last_number:
            last_number[key] += 1
            name = f"{stem}_{last_number[key]}"
        last_number[fold(name)] = 1
        names.append(name)
    return names


def quoted(texts: Iterable[str], most: int = 8) -> str:
    """Users' texts for a message, of bounded length."""
    return listed((repr(text if len(text) <= 70 else text[:67] + "...") for text in texts), most)
