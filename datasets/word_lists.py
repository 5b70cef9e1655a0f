"""A file with a word or a phrase on each line."""

from __future__ import annotations

from pathlib import Path

from zoo.console import counted, listed, warn
from zoo.datasets.alphabet import tidy
from zoo.datasets.text import open_source
from zoo.errors import InputError

MAX_WORDS = 10_000_000
MAX_WORD_LENGTH = 200


def read_words(path: Path, encoding: str | None = None) -> list[str]:
    """As written, in order, with repeats."""
    words, unusable = [], []
    with open_source(path, encoding) as source:
        if source.is_zip:
            raise InputError(f"{path} is a workbook or an archive. Save the words as plain text.")
        for number, line in enumerate(source.lines(), 1):
            word = tidy(line.rstrip("\x1a"))
            if len(word) > MAX_WORD_LENGTH or min(word, default=" ") < " ":
                unusable.append(number)
            elif word:
                words.append(word)
            if number > MAX_WORDS:
                raise InputError(f"{path} has more than the limit of {MAX_WORDS:,} lines.")
    rule = f"one word or phrase on each, of up to {MAX_WORD_LENGTH} characters and with no tab"
    if not words:
        raise InputError(f"{path} has no usable line. Write {rule}.")
    if unusable:
        warn(
            f"{path}: left out {counted(len(unusable), 'line')} ({listed(unusable)}). Write {rule}."
        )
    return words
