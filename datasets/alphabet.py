"""Text as a row of classes, in the order that it stands in a picture. Class 0 is the blank."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

MAX_CHARACTERS = 30_000
_RANGE = re.compile(r"[0-9]-[0-9]|[a-z]-[a-z]|[A-Z]-[A-Z]")
_ACCENTS = re.compile("[\u0300-\u036f]")
# Runs that keep their own direction within a line of the other, by a letter for each character.
_EMBEDDED = {True: re.compile(r"[LD](?:[LDn]*[LD])?"), False: re.compile(r"R(?:[Rn]*R)?")}
_DIRECTIONS = {"L": "L", "R": "R", "AL": "R", "EN": "D", "AN": "D"}


class Alphabet:
    def __init__(self, characters: Iterable[str]) -> None:
        self.characters = "".join(dict.fromkeys(characters))
        self.classes = {character: at for at, character in enumerate(self.characters, 1)}

    def __len__(self) -> int:
        """With the blank."""
        return len(self.characters) + 1

    def lacks(self, text: str) -> set[str]:
        return set(text) - self.classes.keys()

    def encode(self, texts: Sequence[str]) -> NDArray[np.int32]:
        """(len(texts), longest), padded with 0."""
        labels = np.zeros((len(texts), max(map(len, ["_", *texts]))), np.int32)
        for row, text in zip(labels, texts, strict=True):
            row[: len(text)] = [self.classes[character] for character in left_to_right(text)]
        return labels

    def decode(self, classes: Iterable[int]) -> str:
        return left_to_right("".join(self.characters[each - 1] for each in classes if each))


def left_to_right(text: str) -> str:
    """Hebrew or Arabic in the order of its pixels. Doing it again gives the text back."""
    if max(text, default="") < "\u0590":
        return text
    kinds = "".join(_DIRECTIONS.get(unicodedata.bidirectional(each), "n") for each in text)
    is_reversed = kinds.count("R") > kinds.count("L")
    characters = list(text)
    for run in _EMBEDDED[is_reversed].finditer(kinds):
        characters[run.start() : run.end()] = text[run.start() : run.end()][::-1]
    return "".join(reversed(characters) if is_reversed else characters)


def frames_needed(text: str) -> int:
    """CTC spends a frame on each character, and one between two that are the same."""
    return len(text) + sum(a == b for a, b in itertools.pairwise(text))


def folded(text: str) -> str:
    """Only letters and digits, in lower case and without accents, as papers score words."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).lower()
    kept = (each for each in plain if unicodedata.category(each)[0] in "LNM")
    return unicodedata.normalize("NFC", "".join(kept))


def character_set(text: str) -> str:
    """The characters that a flag names. 0-9, a-z and A-F are ranges."""

    def members(found: re.Match[str]) -> str:
        return "".join(map(chr, range(ord(found[0][0]), ord(found[0][2]) + 1))) or found[0]

    return _RANGE.sub(members, unicodedata.normalize("NFC", text))


def tidy(text: str) -> str:
    """As written, but trimmed, with plain spaces, and with each accent on its letter."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()
