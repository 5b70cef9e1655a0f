"""Stretches of a corpus's files: measuring them, cutting them into parts, and finding them again.

Places count the characters of a file's normalised text, as ``text_blocks`` gives it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from zoo.datasets.corpus_files import Listing
from zoo.datasets.prose import no_text, text_blocks
from zoo.datasets.text import starts_a_character
from zoo.datasets.tokens import NEWLINE, UNSPACED_LETTER
from zoo.errors import InputError
from zoo.progress import Progress

_FURTHEST_LINE_END = 10_000
_LINE_END = re.compile(NEWLINE)
_WHITE_SPACE = re.compile(r"\s")


@dataclass(frozen=True)
class Stretch:
    """Characters ``start`` up to ``stop`` of the file ``root / name``. Lines count from 1."""

    root: Path
    name: str
    start: int = 0
    stop: int = -1  # To the end, when that has not been measured.
    first_line: int = 1
    last_line: int = 0

    @property
    def path(self) -> Path:
        return self.root / self.name

    def blocks(self, encoding: str | None) -> Iterator[str]:
        at = 0
        for block in text_blocks(self.path, encoding):
            stop = None if self.stop < 0 else self.stop - at
            if wanted := block[max(self.start - at, 0) : stop]:
                yield wanted
            at += len(block)
            if 0 <= self.stop <= at:
                return
        if self.stop > at:
            raise _changed(self.path)


def length(stretches: Iterable[Stretch]) -> int:
    return sum(stretch.stop - stretch.start for stretch in stretches)


def measure(root: Path, names: Sequence[str], encoding: str | None) -> list[Stretch]:
    """Whole files with their lengths, leaving out empty ones. All decoding errors arise here."""
    stretches, done, has_text = [], 0, False
    with Progress("checking", "characters") as progress:
        for name in names:
            characters = lines = 0
            for block in text_blocks(root / name, encoding):
                characters += len(block)
                lines += block.count(NEWLINE)
                has_text = has_text or not block.isspace()
                progress.update(done + characters)
            done += characters
            if characters:
                stretches.append(Stretch(root, name, 0, characters, 1, lines))
    if not has_text:
        raise no_text(root / names[0])
    return stretches


def cut_ends(
    stretches: list[Stretch], sizes: Sequence[int], by_word: bool, encoding: str | None
) -> list[list[Stretch]]:
    """The start of the text, and then parts of at most ``sizes`` characters that end it."""
    parts = []
    for size in reversed(sizes):
        stretches, end = _cut_end(stretches, size, by_word, encoding)
        parts.append(end)
    return [stretches, *reversed(parts)]


def to_spans(stretches: Sequence[Stretch], listing: Listing) -> list[dict[str, Any]]:
    """Neighbouring files share a span, so that a part of any number of files needs only one."""
    numbers = {name: number for number, name in enumerate(listing.names)}
    spans: list[dict[str, Any]] = []
    for stretch in stretches:
        between = (
            listing.names[numbers[spans[-1]["last"]] + 1 : numbers[stretch.name]] if spans else None
        )
        if between is None or any(_has_bytes(listing.root / name) for name in between):
            spans.append({"first": stretch.name, "start": stretch.start})
        spans[-1] |= {"last": stretch.name, "stop": stretch.stop}
    return spans


def from_spans(spans: Iterable[dict[str, Any]], listing: Listing) -> list[Stretch]:
    numbers = {name: number for number, name in enumerate(listing.names)}
    stretches = []
    for span in spans:
        if span["first"] not in numbers or span["last"] not in numbers:
            raise _changed(listing.root)
        names = listing.names[numbers[span["first"]] : numbers[span["last"]] + 1]
        files = [Stretch(listing.root, name) for name in names]
        files[0] = replace(files[0], start=span["start"])
        files[-1] = replace(files[-1], stop=span["stop"])
        stretches += files
    return stretches


def _has_bytes(path: Path) -> bool:
    return path.stat().st_size > 0


def _changed(path: Path) -> InputError:
    return InputError(f"{path} has changed since it was split. Name the text to use with --data.")


def _cut_end(
    stretches: list[Stretch], size: int, by_word: bool, encoding: str | None
) -> tuple[list[Stretch], list[Stretch]]:
    at = max(length(stretches) - size, 1)
    for number, stretch in enumerate(stretches):
        if at < stretch.stop - stretch.start:
            before, after = stretches[:number], stretches[number + 1 :]
            if at == 0:
                return before, [stretch, *after]
            reach = min(size // 4, _FURTHEST_LINE_END) + 1
            cut, line, ends_line = _place_to_cut(stretch, at, reach, by_word, encoding)
            before.append(replace(stretch, stop=cut, last_line=line - ends_line))
            if cut < stretch.stop:
                after.insert(0, replace(stretch, start=cut, first_line=line))
            return before, after
        at -= stretch.stop - stretch.start
    return stretches, []


def _place_to_cut(
    stretch: Stretch, at: int, reach: int, by_word: bool, encoding: str | None
) -> tuple[int, int, bool]:
    """The first good place from ``at`` on, its line, and whether it is the start of that line."""
    text, line, skip = "", stretch.first_line, at - 1
    for block in stretch.blocks(encoding):
        line += block.count(NEWLINE, 0, skip)
        text += block[skip:]
        skip = max(skip - len(block), 0)
        if len(text) > 2 * _FURTHEST_LINE_END:
            break
    found = _LINE_END.search(text, 0, reach) or _WHITE_SPACE.search(text, 0, reach)
    if found:
        end = found.end()
    elif not by_word:
        end = next((n for n in range(1, len(text)) if starts_a_character(text[n])), len(text))
    elif found := UNSPACED_LETTER.search(text, 1, reach + 1):
        end = found.start()
    else:
        found = _WHITE_SPACE.search(text)
        end = found.end() if found else len(text)
    cut = stretch.start + at - 1 + end
    return cut, line + text.count(NEWLINE, 0, end), text[end - 1] == NEWLINE
